"""Keeping a failed gate's clusters in the cache, ready for perf, gdb or callgrind."""

import os
import secrets
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from psycopg.sql import quote

from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..hosts.logs import file_stem
from ..probes import callgrind
from ..probes.callgrind.valgrind import Valgrind
from ..probes.counting import counted_launch
from ..servers.launch import Launch
from ..servers.scripts import client
from ..servers.settings import configuration, render
from ..system.errors import PgaioError
from .case import GateCase
from .kinds import INSTRUCTIONS

LONGEST_SOCKET_FOLDER = 90
LONGEST_TRANSCRIBED = 5
"""Seconds of a workload."""
_COUNTED = r"""
SELECT string_agg(pid::text, ' ') AS pids FROM pg_stat_activity
  WHERE backend_type = ANY({types}::text[]) \gset
SELECT pg_stat_force_next_flush() \g /dev/null
\setenv PIDS :pids
\! sleep 2; kill -USR1 $PIDS; sleep 2; rm callgrind/*
{work}
\! kill -USR1 $PIDS; sleep 2; mv callgrind/* counted
"""
"""SIGUSR1 makes a process write out its counts."""


class Statements(NamedTuple):
    """Both are scripts for psql."""

    preparing: str
    work: str


def keep_clusters(case: GateCase) -> list[str]:
    """Returns shell lines that start each side, connect to it and stop it."""
    if not case.counting:
        return []
    host, counted = case.counting.host, case.plan.kind == INSTRUCTIONS.name
    name = f"{file_stem(case.name)[:32]}-{secrets.token_hex(2)}"
    final = host.resources.cache.folder("kept") / name
    lines = [f"# {case.name}: kept in {final} until `pgaio cache prune`"]

    def fill(entry: Path) -> None:
        entry.chmod(0o755)
        valgrind = case.counting.valgrind() if case.counting and counted else None
        for variant in case.variants(timed=False):
            folder, data = entry / variant.name, host.resources.data_for(variant.workload)
            shutil.move(host.clusters.copy(variant.build, data), folder)
            lines.extend(_prepare(host, variant, folder, final / variant.name, valgrind))
            # Pruning spares the builds that kept clusters link to.
            (entry / f"{variant.name}.bin").symlink_to(variant.build.bindir)
            folder.chmod(0o700)
            host.resources.workspace.give(folder)

    try:
        host.resources.cache.get("kept", name, fill)
    except (PgaioError, OSError) as error:
        return [f"# {case.name}: not kept: {str(error).splitlines()[0]}"]
    return lines


def _prepare(
    host: LocalHost, variant: Variant, folder: Path, place: Path, valgrind: Valgrind | None
) -> list[str]:
    """The files are written in `folder`, which will be at `place` when they are used."""
    launch = counted_launch(host, variant) if valgrind else host.launch(variant)
    short = len(os.fsencode(place)) <= LONGEST_SOCKET_FOLDER and "," not in str(place)
    socket, port = (str(place), 5432) if short else ("/tmp", 50000 + secrets.randbelow(10000))
    settings = configuration(launch.build, launch.setup, launch.settings)
    settings |= {"unix_socket_directories": socket, "port": str(port)}
    (folder / "data" / "postgresql.conf").write_text(render(settings), encoding="utf-8")

    as_owner = []
    if owner := host.resources.workspace.owner:
        as_owner = ["setpriv", f"--reuid={owner[0]}", f"--regid={owner[1]}", "--clear-groups"]
    pg_ctl = [str(launch.build.bindir / "pg_ctl"), f"--pgdata={place / 'data'}"]
    start, stop = [*pg_ctl, f"--log={place / 'server.log'}", "start"], [*pg_ctl, "stop"]
    tools = client(launch.client, "psql")
    environment = [f"{key}={value}" for key, value in tools.env.items()]
    psql = [*(["env", *environment] if environment else []), str(tools.bindir / "psql")]
    psql += [f"--host={socket}", f"--port={port}", "--username=postgres", "postgres"]

    title = f"# {variant.name}: {variant.label}, build {launch.build.info.digest[:8]}"
    statements = _transcribed(host, variant, launch, warm=bool(valgrind))
    if statements.work:
        (folder / "workload.sql").write_text("\n".join(statements) + "\n", encoding="utf-8")
        title += f"; its statements are in {place / 'workload.sql'}"
    lines = [title]
    if valgrind and statements.work:
        program = [*valgrind.command(place / "callgrind"), str(launch.build.bindir / "postgres")]
        steps = [
            [*start, "-p", str(place / "counted-postgres")],
            [*psql, "-qXf", "count.sql"],
            stop,
        ]
        _write_counting(folder, variant, statements, program, steps)
        count = shlex.join([*as_owner, "sh", str(place / "count.sh")])
        read = shlex.join([sys.executable, "-m", callgrind.__name__, str(place / "counted")])
        lines += ["# This counts it again under callgrind:", f"{count} && {read}"]
    return [*lines, *map(shlex.join, ([*as_owner, *start], psql, [*as_owner, *stop]))]


def _write_counting(
    folder: Path,
    variant: Variant,
    statements: Statements,
    program: list[str],
    steps: list[list[str]],
) -> None:
    types = quote(["client backend", "io worker", *variant.workload.counted_processes])
    counting = _COUNTED.format(types=types, work=statements.work)
    (folder / "count.sql").write_text(statements.preparing + counting, encoding="utf-8")
    wrapper = folder / "counted-postgres"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(program)} "$@"\n', encoding="utf-8")
    wrapper.chmod(0o700)
    script = [
        'cd "$(dirname "$0")" && rm -rf callgrind counted && mkdir callgrind counted || exit',
        *map(shlex.join, steps),
    ]
    (folder / "count.sh").write_text("\n".join(script) + "\n", encoding="utf-8")


def _transcribed(host: LocalHost, variant: Variant, launch: Launch, *, warm: bool) -> Statements:
    """What the workload sends, from one more run of it. That may fail as the gate did."""
    workload = variant.workload
    preparing: list[str] = []
    work: list[str] = []
    if workload.seconds() <= LONGEST_TRANSCRIBED:
        with suppress(PgaioError), host.serving(variant, replace(launch, disk=None)) as server:
            server.transcript = preparing
            workload.reset(server)
            if warm and workload.warms_up:
                workload.execute(server)
            server.transcript = work
            workload.execute(server)
    quietly = ["\\o /dev/null", *map(_for_psql, preparing), "\\o"]
    # A pgbench script is not sent by us.
    script = getattr(workload, "text", "") or "\n".join(map(_for_psql, work))
    return Statements("\n".join(quietly), script)


def _for_psql(query: str) -> str:
    """Statements that were sent together share a transaction, and psql would part them."""
    query = query.strip().removesuffix(";")
    as_it_is = ";" not in query and "--" not in query
    return f"{query};" if as_it_is else f"SELECT {quote(query)} \\gexec"

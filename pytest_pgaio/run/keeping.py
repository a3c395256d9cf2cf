"""Keeping a failed gate's clusters in the cache, ready for perf, gdb or callgrind."""

import os
import secrets
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..hosts.logs import file_stem
from ..probes.base import Steps
from ..probes.warm import counted_launch
from ..servers.launch import Launch
from ..servers.scripts import client
from ..servers.settings import configuration, render
from ..system.errors import PgaioError
from ..workloads.recipe import for_psql
from . import kept_count
from .case import GateCase
from .kept_count import KeptCount

LONGEST_SOCKET_FOLDER = 90
LONGEST_TRANSCRIBED = 5
"""Seconds of a workload."""


def keep_clusters(case: GateCase) -> list[str]:
    """Returns shell lines that start each side, connect to it and stop it."""
    if not case.counter:
        return []
    host = case.counter.host
    name = f"{file_stem(case.name)[:32]}-{secrets.token_hex(2)}"
    final = host.resources.cache.folder("kept") / name
    lines = [f"# {case.name}: kept in {final} until `pgaio cache prune`"]

    def fill(entry: Path) -> None:
        entry.chmod(0o755)
        for variant in case.variants(timed=False):
            folder, data = entry / variant.name, host.resources.data_for(variant.workload)
            shutil.move(host.clusters.copy(variant.build, data), folder)
            counted = case.steps.get(variant.name)
            lines.extend(_prepare(host, variant, folder, final / variant.name, counted))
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
    host: LocalHost, variant: Variant, folder: Path, place: Path, counted: Steps | None
) -> list[str]:
    """The files are written in `folder`, which will be at `place` when they are used."""
    launch = counted_launch(host, variant) if counted else host.launch(variant)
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
    steps = counted or _transcribed(host, variant, launch)
    # A pgbench script is not sent by us.
    if work := getattr(variant.workload, "text", "") or "\n".join(map(for_psql, steps.work)):
        script = ["\\o /dev/null", *map(for_psql, steps.preparing), "\\o", work, ""]
        (folder / "workload.sql").write_text("\n".join(script), encoding="utf-8")
        title += f"; its statements are in {place / 'workload.sql'}"
    lines = [title]
    if counted and counted.work and not variant.workload.restarts:
        processes = variant.workload.counted_processes
        kept = KeptCount(launch.build.bindir, launch.setup, dict(launch.settings), processes, steps)
        file = f"{variant.name}.count"
        (folder.parent / f"{file}.json").write_bytes(kept_count.FORMAT.dump_json(kept))
        command = [sys.executable, "-m", kept_count.__name__, f"{place}.count.json"]
        (folder.parent / f"{file}.sh").write_text(shlex.join(command) + "\n", encoding="utf-8")
        lines += [
            "# This counts it again under callgrind:",
            shlex.join(["sh", f"{place}.count.sh"]),
        ]
    return [*lines, *map(shlex.join, ([*as_owner, *start], psql, [*as_owner, *stop]))]


def _transcribed(host: LocalHost, variant: Variant, launch: Launch) -> Steps:
    """What the workload sends, from one more run of it. That may fail as the gate did."""
    workload, steps = variant.workload, Steps()
    if workload.seconds() <= LONGEST_TRANSCRIBED:
        with suppress(PgaioError), host.serving(variant, replace(launch, disk=None)) as server:
            server.transcript = steps.preparing
            workload.reset(server)
            server.transcript = steps.work
            workload.execute(server)
    return steps

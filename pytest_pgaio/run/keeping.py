"""Keeping a failed gate's clusters in the cache, ready for perf or gdb."""

import os
import secrets
import shlex
import shutil
from pathlib import Path

from ..servers.host import Variant
from ..servers.local_host import LocalHost
from ..servers.logs import file_stem
from ..servers.scripts import client
from ..servers.settings import configuration, render
from ..system.errors import PgaioError
from ..workloads.maintenance import EXTENSIONS, Maintenance
from ..workloads.pgbench_script import PgbenchScript
from ..workloads.query import Reader
from .case import GateCase

LONGEST_SOCKET_FOLDER = 90


def keep_clusters(case: GateCase) -> list[str]:
    """Returns shell lines that start each side, connect to it and stop it."""
    host, variants = case.host, case.variants(timed=False)
    if not isinstance(host, LocalHost):
        return []
    name = f"{file_stem(variants[0].gate)[:32]}-{secrets.token_hex(2)}"
    final = host.resources.cache.folder("kept") / name
    lines = [f"# {variants[0].gate}: kept in {final} until `pgaio cache prune`"]

    def fill(entry: Path) -> None:
        entry.chmod(0o755)
        for variant in variants:
            folder, place = entry / variant.name, final / variant.name
            data = host.resources.data_for(variant.workload)
            shutil.move(host.clusters.copy(variant.build, data), folder)
            lines.extend(_prepare(host, variant, folder, place))
            # Pruning spares the builds that kept clusters link to.
            (entry / f"{variant.name}.bin").symlink_to(variant.build.bindir)
            folder.chmod(0o700)
            host.resources.workspace.give(folder)

    try:
        host.resources.cache.get("kept", name, fill)
    except (PgaioError, OSError) as error:
        return [f"# {variants[0].gate}: not kept: {str(error).splitlines()[0]}"]
    return lines


def _prepare(host: LocalHost, variant: Variant, folder: Path, place: Path) -> list[str]:
    """The files are written in `folder`, which will be at `place` when they are used."""
    launch, workload = host.launch(variant), variant.workload
    short = len(os.fsencode(place)) <= LONGEST_SOCKET_FOLDER and "," not in str(place)
    socket, port = (str(place), 5432) if short else ("/tmp", 50000 + secrets.randbelow(10000))
    settings = configuration(launch.build, launch.setup, launch.settings)
    settings |= {"unix_socket_directories": socket, "port": str(port)}
    (folder / "data" / "postgresql.conf").write_text(render(settings), encoding="utf-8")

    as_owner = []
    if owner := host.resources.workspace.owner:
        as_owner = ["setpriv", f"--reuid={owner[0]}", f"--regid={owner[1]}", "--clear-groups"]
    pg_ctl = [*as_owner, str(launch.build.bindir / "pg_ctl"), f"--pgdata={place / 'data'}"]
    tools = client(launch.client, "psql")
    address = [f"--host={socket}", f"--port={port}", "--username=postgres", "postgres"]
    environment = [f"{key}={value}" for key, value in tools.env.items()]
    psql = [*(["env", *environment] if environment else []), str(tools.bindir / "psql"), *address]
    commands = [[*pg_ctl, f"--log={place / 'server.log'}", "start"], psql, [*pg_ctl, "stop"]]

    title = f"# {variant.name}: {variant.label}, build {launch.build.info.digest[:8]}"
    if text := _statements(workload):
        (folder / "workload.sql").write_text(text, encoding="utf-8")
        title += f"; its statements are in {place / 'workload.sql'}"
    return [title, *map(shlex.join, commands)]


def _statements(workload: object) -> str:
    if not isinstance(workload, Reader):
        return workload.text if isinstance(workload, PgbenchScript) else ""
    lines = [f"SET {name} = '{value}';" for name, value in workload.session_settings().items()]
    if isinstance(workload, Maintenance) and workload.command in EXTENSIONS:
        lines.append(f"CREATE EXTENSION IF NOT EXISTS {EXTENSIONS[workload.command]};")
    return "\n".join([*lines, f"{workload.statement()};\n"])

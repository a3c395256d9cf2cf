"""As a program, takes a count of --pgaio-keep again, by the steps that the counter took."""

import shutil
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from ..builds.keep import keep
from ..probes.base import Steps
from ..probes.callgrind.server import CountedServer
from ..probes.callgrind.valgrind import find_valgrind
from ..probes.warm import result_of
from ..record.counts import Counts
from ..servers.launch import Launch
from ..servers.settings import Setup
from ..system.cache import Cache
from ..system.errors import PgaioError
from ..system.workspace import Workspace


@dataclass(frozen=True)
class KeptCount:
    bindir: Path
    setup: Setup
    settings: dict[str, str]
    processes: tuple[str, ...]
    steps: Steps


FORMAT = TypeAdapter(KeptCount)


def count_again(kept: KeptCount, cluster: Path) -> Counts:
    with ExitStack() as stack:
        cache = stack.enter_context(closing(Cache(print)))
        workspace = stack.enter_context(closing(Workspace(cache=cache.root)))
        folder, build = workspace.new_folder("cluster"), keep(cache, kept.bindir)
        shutil.copytree(cluster / "data", folder / "data", symlinks=True)
        (folder / "logs").mkdir()
        workspace.give(folder)
        launch = Launch(build, kept.setup, build, kept.settings, timeout=3600)
        server = CountedServer(workspace, folder, launch, find_valgrind(cache, workspace))
        with closing(server), server.watched():
            server.start()
            for statement in kept.steps.preparing:
                server.sql(statement.encode())
            with server.counting(kept.processes) as recording, server.in_turns():
                for statement in kept.steps.work:
                    server.sql(statement.encode())
            return result_of(server, recording).counts


if __name__ == "__main__":
    file = Path(sys.argv[1])
    try:
        counts = count_again(
            FORMAT.validate_json(file.read_bytes()), file.with_name(file.name.partition(".")[0])
        )
    except PgaioError as error:
        sys.exit(str(error))
    for name, total in counts.totals.items():
        print(f"{name}: {total:,}")

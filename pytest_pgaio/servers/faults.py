"""The error for a fault of a server of our own, with its likely cause and its log."""

from ..system.errors import BuildFault, OverLimit, PgaioError, tail
from ..system.workspace import Workspace
from .availability import io_uring_cause, is_over_a_limit
from .launch import Launch


def explained(
    cause: str, log: str, launch: Launch, workspace: Workspace, *, started: bool
) -> PgaioError:
    if workspace.free_bytes() < 2**24:
        cause += f"\nthe disk of {workspace.path.parent} is full; see --pgaio-datadir"
    if launch.setup.method == "io_uring" and (why := io_uring_cause(log)):
        cause += f": {why}"
    if not started and launch.is_large and is_over_a_limit(log):
        many = launch.settings["max_connections"]
        lack = f"this machine's limits do not allow {many} connections: {cause}"
        return OverLimit(lack, launch.build.info.digest)
    where = f" in {launch.build.info.name}" if launch.build.info.name else ""
    text = f"{launch.setup}{where}: {cause}\n  server log:\n{tail(log)}"
    return PgaioError(text) if started else BuildFault(text, launch.build.info.digest)

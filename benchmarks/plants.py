"""Changes to plant in PostgreSQL 18, and a repository to plant them in."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Plant(NamedTuple):
    file: str
    old: str
    new: str
    exit_code: int | None = None
    """None where any result is only reported."""
    gates: str = ""
    """A pattern for the gates that the change can slow. A failure of any other is a miss."""


def before(
    file: str, anchor: str, code: str, exit_code: int | None = None, gates: str = ""
) -> Plant:
    return Plant(file, anchor, f"{code}\n{anchor}", exit_code, gates)


STREAM = "storage/aio/read_stream.c"
WORKER = "storage/aio/method_worker.c"
URING = "storage/aio/method_io_uring.c"
DEPTH = "max_ios = Min(max_ios, PG_INT16_MAX);"
ASYNC_RULE = "if (in_flight_before > 4 && (ioh->flags & PGAIO_HF_BUFFERED))"
STREAMING = "scan|maintenance|threshold"

PLANTS = {
    "no-combining": Plant(
        STREAM,
        "stream->io_combine_limit = io_combine_limit;",
        "stream->io_combine_limit = 1;",
        1,
        STREAMING,
    ),
    "no-look-ahead": Plant(STREAM, DEPTH, "max_ios = 0;", 1, STREAMING),
    "sleepy-workers": before(
        WORKER, "\t\t\tpgaio_io_perform_synchronously(ioh);", "pg_usleep(500);", 1, "worker"
    ),
    "unbuffered-copy": Plant(
        "commands/copyfrom.c", "MAX_BUFFERED_TUPLES\t\t1000", "MAX_BUFFERED_TUPLES\t\t1", 1, "load"
    ),
    "slow-commit": before(
        "access/transam/xact.c", "\t\tXLogFlush(XactLastRecEnd);", "pg_usleep(400);", 1, "tpcb"
    ),
    "never-async": Plant(URING, ASYNC_RULE, "if (false)", None, "io_uring"),
    "always-async": Plant(URING, ASYNC_RULE, "if (true)", None, "io_uring"),
    "harmless": before(STREAM, DEPTH, 'elog(DEBUG5, "stream of %d", max_ios);', 0, "^$"),
}
# Other parts of the AIO code, to see how far the suite reaches. They run only by name.
FURTHER = {
    "one-read-in-flight": Plant(STREAM, DEPTH, "max_ios = Min(max_ios, 1);", None, STREAMING),
    "no-fadvise": Plant(
        STREAM, "stream->advice_enabled = true;", "stream->advice_enabled = false;", None, "sync"
    ),
    "short-worker-queue": Plant(
        WORKER, "io_worker_queue_size = 64;", "io_worker_queue_size = 2;", None, "worker"
    ),
    "slow-submit": before(
        URING, "ret = io_uring_submit(uring_instance);", "pg_usleep(20);", None, "io_uring"
    ),
    "double-checksum": before(
        "storage/buffer/bufmgr.c",
        "if (!PageIsVerified((Page) bufdata, tag.blockNum, piv_flags,",
        "PageIsVerified((Page) bufdata, tag.blockNum, 0, failed_checksum);",
    ),
    "btree-no-look-ahead": before(
        "access/nbtree/nbtree.c",
        "p.current_blocknum = BTREE_METAPAGE + 1;",
        "maintenance_io_concurrency = 0;",
        None,
        "btree",
    ),
}


def git(tree: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=scorecard", "-c", "user.email=scorecard@example.invalid"]
    subprocess.run(["git", "-C", tree, *identity, *arguments], check=True)


def copy_as_repository(source: Path, tree: Path) -> None:
    if not (source / "src" / "backend" / STREAM).is_file():
        sys.exit(f"{source} has no src/backend/{STREAM}; expected a PostgreSQL 18 source tree")
    shutil.copytree(source, tree, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    git(tree, "init", "--quiet", "--initial-branch=master")
    git(tree, "add", "--all", "--force")
    git(tree, "commit", "--quiet", "--message=Plain PostgreSQL")


def plant(tree: Path, change: Plant) -> None:
    path = tree / "src" / "backend" / change.file
    text = path.read_text()
    if text.count(change.old) != 1:
        sys.exit(f"{path} does not hold {change.old!r} once; expected PostgreSQL 18")
    path.write_text(text.replace(change.old, change.new))

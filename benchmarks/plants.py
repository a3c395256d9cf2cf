"""Changes to plant in PostgreSQL 18, and a repository to plant them in."""

import argparse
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
    says: str = ""
    """A pattern that the account of some gate must match: the right reason, or the gain."""


def before(
    file: str, anchor: str, code: str, exit_code: int | None = None, gates: str = "", says: str = ""
) -> Plant:
    return Plant(file, anchor, f"{code}\n{anchor}", exit_code, gates, says)


BUFFERS = "storage/buffer/bufmgr.c"
STREAM = "storage/aio/read_stream.c"
WORKER = "storage/aio/method_worker.c"
URING = "storage/aio/method_io_uring.c"
DEPTH = "max_ios = Min(max_ios, PG_INT16_MAX);"
ASYNC_RULE = "if (in_flight_before > 4 && (ioh->flags & PGAIO_HF_BUFFERED))"
STREAMING = "scan|latency|maintenance|threshold|instructions|counters"
LOOKUP = "existing_buf_id = BufTableLookup(&newTag, newHash);"
START_READ = "\t\tsmgrstartreadv(ioh, operation->smgr, forknum,"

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
        WORKER,
        "\t\t\tpgaio_io_perform_synchronously(ioh);",
        "pg_usleep(500);",
        1,
        "worker",
        "pg_usleep under IoWorkerMain",
    ),
    "unbuffered-copy": Plant(
        "commands/copyfrom.c",
        "MAX_BUFFERED_TUPLES\t\t1000",
        "MAX_BUFFERED_TUPLES\t\t1",
        1,
        "load|(instructions|regress).copy",
    ),
    "slow-commit": before(
        "access/transam/xact.c",
        "\t\tXLogFlush(XactLastRecEnd);",
        "pg_usleep(400);",
        1,
        "tpcb|instructions",
    ),
    "never-async": Plant(URING, ASYNC_RULE, "if (false)", 1, "io_uring"),
    "always-async": Plant(URING, ASYNC_RULE, "if (true)", 1, "io_uring"),
    "harmless": before(STREAM, DEPTH, 'elog(DEBUG5, "stream of %d", max_ios);', 0, "^$"),
}
# Slips that are too small, or too far from the large scans, for any timing to see.
EXACT = {
    "no-fast-path": before(
        STREAM,
        '#include "miscadmin.h"',
        "#define READ_STREAM_DISABLE_FAST_PATH",
        1,
        "instructions",
        r"seq-wide-hot.* instructions: (StartReadBuffers|read_stream_)",
    ),
    "double-lookup": before(
        BUFFERS,
        LOOKUP,
        LOOKUP,
        1,
        "instructions",
        r"instructions: hash_search_with_hash_value .* BufTableLookup \(8\d\d -> 1,6\d\d calls",
    ),
    "generic-scan": Plant(
        "executor/nodeSeqscan.c",
        "if (scanstate->ss.ps.state->es_epq_active != NULL)",
        "if (true)",
        1,
        "instructions",
        r"seq-narrow-hot.* instructions: ExecScan ",
    ),
    "eight-reads-in-flight": Plant(
        STREAM, DEPTH, "max_ios = Min(max_ios, 8);", 1, STREAMING, "look|ahead"
    ),
    "no-ring": Plant(
        "access/heap/heapam.c",
        "scan->rs_strategy = GetAccessStrategy(BAS_BULKREAD);",
        "scan->rs_strategy = NULL;",
        1,
        STREAMING,
        "buffers|ring",
    ),
    "exclusive-lookup": Plant(
        BUFFERS,
        f"LWLockAcquire(newPartitionLock, LW_SHARED);\n\t{LOOKUP}",
        f"LWLockAcquire(newPartitionLock, LW_EXCLUSIVE);\n\t{LOOKUP}",
        1,
        "instructions",
        r"exclusive lock acquisitions[^:]*: (StartReadBuffer|BufferAlloc)",
    ),
    "atomic-on-each-hit": before(
        BUFFERS,
        LOOKUP,
        "pg_atomic_fetch_or_u32(&GetBufferDescriptor(0)->state, 0);",
        1,
        "instructions",
        r"atomic operations[^:]*: (StartReadBuffer|BufferAlloc)",
    ),
    "unsorted-checkpoint": Plant(
        BUFFERS,
        "sort_checkpoint_bufferids(CkptBufferIds, num_to_scan);",
        "if (num_to_scan < 0) sort_checkpoint_bufferids(CkptBufferIds, num_to_scan);",
        1,
        "checkpoint|recovery|standby",
        "checkpoint.*writes out of order",
    ),
    "no-recovery-prefetch": Plant(
        "access/transam/xlogprefetcher.c",
        "(recovery_prefetch != RECOVERY_PREFETCH_OFF &&",
        "(false &&",
        1,
        "recovery|standby",
        "blocks prefetched in recovery",
    ),
    "many-iovecs": Plant(
        "storage/aio/aio_init.c",
        "mul_size(sizeof(struct iovec),",
        "mul_size(16 * sizeof(struct iovec),",
        1,
        "memory",
        "shared memory.*AioHandleIOV",
    ),
    "leak-on-each-read": before(
        BUFFERS,
        START_READ,
        "{ extern MemoryContext TopMemoryContext; MemoryContextAlloc(TopMemoryContext, 200); }",
        1,
        "counters|instructions",
        "memory growth",
    ),
    "harmless": PLANTS["harmless"],
    "padding": before(
        STREAM, "struct ReadStream\n{", '__asm__(".text; .skip 4096, 0x90");', 0, "^$"
    ),
    "avx2-checksums": before(
        "storage/page/checksum.c",
        '#include "storage/checksum_impl.h"',
        '#pragma GCC target("avx2")',
        0,
        "^$",
        r"changed: -\d+\.\d% instructions: pg_checksum_",
    ),
}
COLD = before(
    "commands/comment.c",
    "\t/* Prepare to form or update a tuple, if necessary */\n\tif (comment != NULL)\n\t{\n"
    "\t\tfor (i = 0; i < Natts_pg_description; i++)",
    'elog(DEBUG5, "comment on %u", oid);',
    0,
)
"""An edit to a function that no gate runs."""
# Other parts of the AIO code, to see how far the suite reaches. They run only by name.
FURTHER = {
    "no-rings": Plant(
        URING,
        "io_uring_queue_init(io_max_concurrency,",
        "io_uring_queue_init(0,",
        1,
        "io_uring",
        "cannot do what the reference can",
    ),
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
        BUFFERS,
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


# Small slips of other kinds, for the exact gates. They too run only by name.
FURTHER_EXACT = {
    "size-on-each-read": before(
        BUFFERS,
        START_READ,
        "smgrnblocks(operation->smgr, forknum);",
        1,
        "instructions",
        r"system calls[^:]*: \w*lseek",
    ),
    "wake-on-each-read": before(
        WORKER,
        "\tif (wakeup)\n",
        "for (int i = 0; i < MAX_IO_WORKERS; i++) if (io_worker_control->workers[i].in_use)"
        " kill(io_worker_control->workers[i].latch->owner_pid, SIGURG);",
        1,
        r"instructions.*worker",
        "system calls[^:]*: kill",
    ),
    "slow-drain": before(
        URING,
        "\t\t\tio_uring_cqe_seen(&context->io_uring_ring, cqe);",
        "for (volatile int spin = 0; spin < 200; spin++);",
        1,
        r"instructions.*io_uring",
        "instructions: pgaio_uring_",
    ),
    "walk-on-each-stream": before(
        STREAM,
        DEPTH,
        "for (volatile int spin = 0; spin < 100; spin++);",
        1,
        "instructions",
        "tiny-scans.* instructions: read_stream_begin",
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


def planting_parser(doc: str, changes: dict[str, Plant]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("source", type=Path, help="a PostgreSQL 18 source tree")
    parser.add_argument("--revision", help="use this revision of a git checkout")
    parser.add_argument("--only", nargs="+", choices=changes)
    parser.add_argument("--runs", type=int, default=1, help="runs of each change")
    parser.add_argument("--output", type=Path, default=Path("pgaio-results"))
    return parser


def own_copy(source: Path, revision: str | None, folder: Path) -> Path:
    """A git checkout to plant in, of that revision or else of the files as they are."""
    tree = folder / "postgresql"
    if revision:
        clone_revision(source, revision, tree)
    else:
        copy_as_repository(source, tree)
    return tree


def clone_revision(checkout: Path, revision: str, tree: Path) -> None:
    """The files are those of the revision, so a build of it that is in the cache is used."""
    ask = ["git", "-C", str(checkout), "rev-parse", "--verify", f"{revision}^{{commit}}"]
    if (found := subprocess.run(ask, capture_output=True, text=True)).returncode:
        sys.exit(f"{checkout} has no revision {revision}: {found.stderr.strip()}")
    git(checkout, "clone", "--quiet", "--shared", "--no-checkout", ".", str(tree))
    git(tree, "checkout", "--quiet", "-B", "master", found.stdout.strip())
    git(tree, "remote", "remove", "origin")


def plant(tree: Path, change: Plant) -> None:
    path = tree / "src" / "backend" / change.file
    text = path.read_text()
    if text.count(change.old) != 1:
        sys.exit(f"{path} does not hold {change.old!r} once; expected PostgreSQL 18")
    path.write_text(text.replace(change.old, change.new))

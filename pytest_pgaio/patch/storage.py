"""Which of PostgreSQL's files are storage code, of which a green run must have run some."""

from fnmatch import fnmatchcase
from pathlib import PurePath

_FOLDERS = (
    "src/*/storage/*",
    "src/*/access/*",
    "contrib/amcheck/*",
    "contrib/bloom/*",
    "contrib/pg_prewarm/*",
    "contrib/pg_visibility/*",
    "contrib/pgstattuple/*",
)
_FILES_ELSEWHERE = """
    checkpointer.c bgwriter.c walwriter.c startup.c walreceiver.c storage.c
    vacuum*.c analyze.c copy.c copyfrom.c copyto.c cluster.c repack.c dbcommands.c
    execScan.[ch] nodeSeqscan.c nodeBitmap*.c nodeIndex*.c nodeTid*.c nodeSamplescan.c tidbitmap.c
"""
# A build made with make and without line tables knows its files only by their last names.
_FILES_IN_FOLDERS = """
    aio*.c method_*.c read_stream.c buf*.c freelist.c localbuf.c md.c smgr.c bulk_write.c fd.c
    copydir.c *fileset.c reinit.c sync.c checksum.c itemptr.c freespace.c fsmpage.c indexfsm.c
    lwlock.c lock.c lmgr.c s_lock.c predicate.c condition_variable.c proc.c procarray.c latch.c
    waiteventset.c shmem.c standby.c inv_api.c heap*.c hio.c pruneheap.c rewriteheap.c
    visibilitymap.c tableam.c syncscan.c tidstore.c *toast*.c genam.c indexam.c indextuple.c
    nbt*.c brin*.c gin*.c gist*.c spg*.c hash.c hashinsert.c hashovfl.c hashpage.c hashsearch.c
    hashsort.c hashutil.c *xlog*.c xact.c clog.c slru.c multixact.c subtrans.c twophase.c
    *prewarm.c verify_*.c blinsert.c blscan.c blutils.c blvacuum.c pg_visibility.c pgstatapprox.c
    pgstatindex.c pgstattuple.c
"""
_NOT_STORAGE = ("*/rmgrdesc/*", "src/backend/parser/*", "src/bin/*", "src/test/*")


def is_storage(file: str) -> bool:
    """`file` is a path in PostgreSQL's source, or only a last name."""
    name = PurePath(file).name
    if any(fnmatchcase(file, pattern) for pattern in _NOT_STORAGE):
        return False
    if any(fnmatchcase(file, pattern) for pattern in _FOLDERS):
        return True
    names = _FILES_ELSEWHERE + (_FILES_IN_FOLDERS if file == name else "")
    return any(fnmatchcase(name, pattern) for pattern in names.split())

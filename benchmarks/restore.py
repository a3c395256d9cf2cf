"""Times a one-file build in a cache that was packed and unpacked as GitHub's cache action does.

python benchmarks/restore.py SOURCE_TREE CACHE_FOLDER

The folder is this benchmark's own. While it is empty, the first build takes minutes.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from plants import STREAM, copy_as_repository

from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.builds.source import compile_tree
from pytest_pgaio.system.cache import Cache

TARGET_SECONDS = 30


def build_an_edit(tree: Path) -> float:
    with (tree / "src" / "backend" / STREAM).open("a") as stream:
        stream.write(f"/* {time.time()} */\n")  # No earlier run has built this tree.
    started = time.monotonic()
    with closing(Cache(print)) as cache:
        compile_tree(cache, Checkout.at(tree))
    return time.monotonic() - started


source, folder = (Path(argument).absolute() for argument in sys.argv[1:])
os.environ["PGAIO_CACHE"] = str(folder)
with tempfile.TemporaryDirectory() as scratch:
    tree, archive = Path(scratch) / "postgresql", Path(scratch) / "cache.tar"
    copy_as_repository(source, tree)
    build_an_edit(tree)
    subprocess.run(["tar", "--posix", "-cf", archive, "-C", folder, "sources"], check=True)
    shutil.rmtree(folder / "sources")
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    seconds = build_an_edit(tree)
print(f"a one-file patch built in {seconds:.1f} s after the restore")
sys.exit(seconds >= TARGET_SECONDS)

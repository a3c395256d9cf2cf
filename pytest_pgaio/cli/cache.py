"""List or prune the cache of builds, data sets and kept clusters."""

import argparse
from contextlib import closing
from datetime import datetime

from ..builds.build import load
from ..history.baselines import named_builds
from ..report.document import Row, Table
from ..system import manifest
from ..system.cache import Cache, CacheEntry, is_serving
from .common import say, show


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "prune"), default="list")
    parser.add_argument(
        "--keep",
        type=int,
        default=0,
        metavar="MB",
        help="prune down to this size; what is in use or named by baselines always stays",
    )


def run(given: argparse.Namespace) -> int:
    with closing(Cache(say)) as cache:
        named = named_builds(cache)
        if given.action == "prune":
            for entry in cache.prune(given.keep * 2**20, named, kept=True):
                say(f"removed {entry.path.relative_to(cache.root)}")
        entries = cache.entries()
        rows = [Row(_row(entry, entry.path.name in named)) for entry in entries]
        show([Table(["entry", "size", "used", ""], rows)])
        total = sum(entry.size for entry in entries) // 2**20
        say(f"{total:,} MB in {cache.root}; the limit is {cache.limit // 2**20:,} MB")
    return 0


def _row(entry: CacheEntry, named: bool) -> list[str]:
    remarks = []
    if (entry.path / manifest.NAME).exists() and (fault := manifest.damage(entry.path)):
        remarks.append(f"damaged: {fault}")
    elif (entry.path / "bindir").exists():
        remarks.append(str(load(entry.path).info))
    if is_serving(entry.path):
        remarks.append("its server is running")
    if named:
        remarks.append("named by baselines")
    return [
        f"{entry.path.parent.name}/{entry.path.name}",
        f"{entry.size // 2**20:,} MB",
        f"{datetime.fromtimestamp(entry.used):%Y-%m-%d}",
        ", ".join(remarks),
    ]

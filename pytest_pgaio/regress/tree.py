"""The SQL tests in a PostgreSQL source tree: their suites, their order and their settings."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

from ..builds.trees import Tree
from ..servers.base import Server
from ..system.errors import PgaioError
from ..workloads.base import Workload
from ..workloads.dataset import Dataset

DATABASE = "regression"
CORE = "src/test/regress"
MODULES = ("contrib/*", "src/test/modules/*", "src/pl/plpgsql/src")

SETTINGS = {
    # The tests expect PostgreSQL's defaults, and what pg_regress adds to them.
    "shared_buffers": "128MB",
    "random_page_cost": "4",
    "max_parallel_workers_per_gather": "2",
    "max_worker_processes": "8",
    "max_prepared_transactions": "2",
    "wal_level": "replica",
    # A replay leaves statements out, and may then keep a lock that nothing will release.
    "lock_timeout": "3s",
    # A stopped cluster then holds little WAL, and is quick to copy.
    "wal_recycle": "off",
}


@dataclass(frozen=True)
class Suite:
    """The tests that pg_regress plays in one database."""

    folder: str
    """From the top of the tree."""
    groups: tuple[tuple[str, ...], ...]
    """A test needs those of earlier groups, and none of its own group."""
    settings: tuple[tuple[str, str], ...] = ()
    extensions: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return PurePosixPath(self.folder.removesuffix("/src")).name


class _State(Dataset):
    """The survey makes it, and gives it to the host."""

    def create(self, server: Server) -> None:
        raise PgaioError("PostgreSQL's tests were not played on a build with this format on disk")


@dataclass(frozen=True, kw_only=True)
class SqlTest(Workload):
    """One test file. Its data is the state that the groups before its own leave."""

    root: Path
    suite: Suite
    group: int
    name: str
    cell: str
    """Its name, after that of its module where another suite has the same."""

    writes: ClassVar = True
    durable: ClassVar = False

    def __hash__(self) -> int:
        return hash(self.path)

    @property
    def path(self) -> str:
        return f"{self.suite.folder}/sql/{self.name}.sql"

    @property
    def script(self) -> str:
        return _read(self.root / self.path)

    @property
    def text(self) -> str:
        """For psql, on a cluster that --pgaio-keep has kept."""
        return f"\\connect {DATABASE}\n{self.script}"

    def dataset(self) -> Dataset:
        return _State(f"-- {self.suite.folder} before group {self.group}", name="regress")

    def server_settings(self) -> dict[str, str]:
        return SETTINGS | dict(self.suite.settings)

    def seconds(self) -> float:
        return 10

    def in_words(self) -> str:
        return f"Statements of {self.path}, after the files that come before it in its schedule."

    def parameters(self) -> dict[str, Any]:
        return {"workload": type(self).__name__, "file": self.path}


def export_tests(tree: Tree, folder: Path) -> None:
    """All that `read_tests` and the tests themselves read."""
    paths = [CORE, *(pattern.removesuffix("/*") for pattern in MODULES)]
    tree.export(folder, paths, without=r"/(expected|t|specs|po)/|\.[ch]$")


def changed_in(tests: Iterable[SqlTest], files: Iterable[str]) -> set[SqlTest]:
    """Those whose statements or expected output are among these files."""
    scripts = {re.sub(r"/expected/(.*?)(_\d)?\.out$", r"/sql/\1.sql", file) for file in files}
    return {test for test in tests if test.path in scripts}


def read_tests(root: Path) -> list[SqlTest]:
    """Suite by suite, in the order in which they are played. Empty if the tree has none."""
    folders = [path for pattern in (CORE, *MODULES) for path in sorted(root.glob(pattern))]
    suites = [_suite(root, folder) for folder in folders if (folder / "sql").is_dir()]
    uses = Counter(name for suite in suites for group in suite.groups for name in group)
    return [
        SqlTest(
            root=root,
            suite=suite,
            group=number,
            name=name,
            cell=name if uses[name] == 1 or suite.folder == CORE else f"{suite.name}/{name}",
        )
        for suite in suites
        for number, group in enumerate(suite.groups)
        for name in group
    ]


def _suite(root: Path, folder: Path) -> Suite:
    present = {path.stem for path in (folder / "sql").glob("*.sql")}
    # What a module's build file says of its tests begins with this word.
    build = re.sub(r"#.*", "", _read(folder / "meson.build")).partition("regress")[2]
    rows = re.findall(r"(?m)^test:(.*)", _read(folder / "parallel_schedule"))
    listed = [row.split() for row in rows] or [[word] for word in re.findall(r"'(.*?)'", build)]
    groups = list(_each_once(listed, present))
    if not groups:
        first = ("test_setup", folder.name)
        groups = [(name,) for name in sorted(present, key=lambda name: (name not in first, name))]
    config = re.search(r"'--temp-config',\s*files\('(.*?)'\)", build)
    settings = _read(folder / config[1]) if config else ""
    return Suite(
        folder.relative_to(root).as_posix(),
        tuple(groups),
        tuple(re.findall(r"(?m)^\s*([\w.]+)\s*=\s*'?(.*?)'?\s*(?:#.*)?$", settings)),
        tuple(re.findall(r"'--load-extension=(\w+)'", build.partition("'isolation'")[0])),
    )


def _each_once(groups: list[list[str]], present: set[str]) -> Iterator[tuple[str, ...]]:
    left = set(present)
    for group in groups:
        if names := tuple(dict.fromkeys(name for name in group if name in left)):
            left -= set(names)
            yield names


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""

"""Counts for any variant: shared among gates, and cached by the build's digest."""

import shutil
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

from ...builds.build import digest_of
from ...probes.callgrind.valgrind import Valgrind, find_valgrind
from ...servers.host import Variant
from ...servers.local_host import LocalHost
from ...system.errors import PgaioError, Unavailable
from ...workloads.paths import CODE_PATHS, FIRST
from ...workloads.query import Reader
from . import runs
from .runs import Tally

PATHS = [CODE_PATHS[name] for name in dict.fromkeys((*FIRST, *CODE_PATHS))]
"""These share a server, since starting one takes ten times as long as counting one of them.

What ran before moves a count by up to 0.3%. So a path is always counted after all that precede it.
"""
_PACKAGE = Path(__file__).parents[2]
Results = list[Path | PgaioError]


@dataclass
class _Batch:
    """The work of one server."""

    variant: Variant
    length: int
    results: Future[Results] = field(default_factory=Future)
    begun: bool = False


class Counter:
    """It may be used from several threads."""

    def __init__(self, host: LocalHost) -> None:
        self._host = host
        self._batches: list[tuple[str, _Batch]] = []
        self._lock = threading.Lock()
        self._finding = threading.Lock()
        self._found: Valgrind | Unavailable | None = None
        self.seconds_explaining = 0.0

    def valgrind(self) -> Valgrind:
        with self._finding:
            try:
                resources = self._host.resources
                self._found = self._found or find_valgrind(resources.cache, resources.workspace)
            except Unavailable as error:
                self._found = error
        if isinstance(self._found, Unavailable):
            raise Unavailable(str(self._found))
        return self._found

    def expect(self, variant: Variant) -> None:
        """Say in advance what will be counted, so that no server has to start twice."""
        self._batch_of(variant)

    def count(self, variant: Variant) -> Tally:
        batch = self._batch_of(variant)
        self.valgrind()
        # While another thread counts our batch, we count one that is needed later.
        while not batch.results.done() and (mine := self._take(batch)):
            try:
                mine.results.set_result(self._results(mine))
            except Exception as error:
                mine.results.set_exception(error)
        result = batch.results.result()[_place(variant)]
        if isinstance(result, PgaioError):
            raise result
        return Tally.model_validate_json(result.read_bytes())

    def _batch_of(self, variant: Variant) -> _Batch:
        key, length = self._key(variant), _place(variant) + 1
        with self._lock:
            for known, batch in self._batches:
                if known == key and (batch.length >= length or not batch.begun):
                    batch.length = max(batch.length, length)
                    return batch
            self._batches.append((key, batch := _Batch(variant, length)))
            return batch

    def _take(self, wanted: _Batch) -> _Batch | None:
        with self._lock:
            for batch in (wanted, *(batch for _, batch in self._batches)):
                if not batch.begun:
                    batch.begun = True
                    return batch
        return None

    def _key(self, variant: Variant) -> str:
        workload = variant.workload
        what = "paths" if workload in PATHS else repr(workload.parameters())
        settings = sorted(runs.steady_launch(self._host, variant).settings.items())
        owner = "" if _can_be_cached(variant) else f"{variant.gate} {variant.name}"
        build = variant.build.info.digest
        return digest_of([build, str(variant.setup), repr(settings), what, owner])

    def _results(self, batch: _Batch) -> Results:
        resources, variant = self._host.resources, batch.variant
        stem = digest_of([self._key(variant), self.valgrind().platform, _our_code()])
        stem = f"{variant.build.info.digest}-{variant.setup}-{stem}"
        for length in range(batch.length, len(PATHS) + 1) if _can_be_cached(variant) else ():
            if entry := resources.cache.find("counts", f"{stem}-{length}"):
                return [entry / f"{place}.json" for place in range(batch.length)]
        folder = resources.workspace.new_folder("counts")
        results: Results = []
        for place, tally in enumerate(self._count(batch)):
            if isinstance(tally, Tally):
                (folder / f"{place}.json").write_text(tally.model_dump_json(), encoding="utf-8")
            results.append(folder / f"{place}.json" if isinstance(tally, Tally) else tally)

        def fill(entry: Path) -> None:
            for path in folder.iterdir():
                shutil.copy(path, entry)

        if _can_be_cached(variant) and all(isinstance(result, Path) for result in results):
            resources.cache.get("counts", f"{stem}-{batch.length}", fill)
        return results

    def _count(self, batch: _Batch) -> list[Tally | PgaioError]:
        host, valgrind, variant = self._host, self.valgrind(), batch.variant
        if variant.workload in PATHS:
            return runs.count_paths(host, valgrind, variant, PATHS[: batch.length])
        return [runs.count_repeatedly(host, valgrind, variant)]


@lru_cache(maxsize=1)
def counter_of(host: LocalHost) -> Counter:
    """The one that all the gates of a run share."""
    return Counter(host)


def _place(variant: Variant) -> int:
    return next((n for n, path in enumerate(PATHS) if path == variant.workload), 0)


def _can_be_cached(variant: Variant) -> bool:
    """The fields of a user's own class do not say what its code does."""
    workload = variant.workload
    return isinstance(workload, Reader) and type(workload).__module__.startswith("pytest_pgaio.")


@cache
def _our_code() -> str:
    folders = ("kinds/instructions", "probes/callgrind", "servers", "workloads")
    return digest_of(sorted(path for name in folders for path in (_PACKAGE / name).glob("*.py")))

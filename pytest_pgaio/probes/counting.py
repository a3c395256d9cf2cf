"""Counts for any variant: shared among a run's gates, and cached once they have repeated."""

import gzip
import shutil
import threading
import zlib
from collections import defaultdict
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from ..builds.build import digest_of
from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..record.measures import MEASURES
from ..system.errors import PgaioError, Unavailable
from ..workloads.query import Reader
from .base import CountResult
from .callgrind.valgrind import Valgrind, find_valgrind
from .observing import observe
from .passes import count, one_pass, sequence_of, server_key
from .warm import SLOWDOWN, WarmServer, counted_launch

__all__ = [
    "SLOWDOWN",
    "CountResult",
    "Counting",
    "WarmServer",
    "count",
    "counted_launch",
    "observe",
]

RUNS = 3
"""A workload in no sequence is counted so often on one server, which takes longer to start."""
_PACKAGE = Path(__file__).parents[1]
_FORMAT = TypeAdapter(CountResult)


@dataclass
class _Batch:
    """The work of one server. Its results wait in files, since they are large."""

    variant: Variant
    length: int = 0
    results: Future[list[Path | PgaioError]] = field(default_factory=Future)
    begun: bool = False


class Counting:
    """One for a run. It may be used from several threads."""

    def __init__(self, host: LocalHost) -> None:
        self.host = host
        self.seconds_explaining = 0.0
        """What the run has spent on the functions behind timed failures."""
        self._expected: list[Variant] = []
        self._batches: dict[tuple[str, int], list[_Batch]] = defaultdict(list)
        """By what is counted, and by how often it was counted before in this run."""
        self._sides: dict[str, list[Variant]] = defaultdict(list)
        self._lengths: dict[str, int] = defaultdict(int)
        """How much of each sequence the run needs."""
        self._folder = host.resources.workspace.new_folder("counts")
        self._from_cache: dict[Path, Path | None] = {}
        self._lock = threading.RLock()
        self._found: Valgrind | Unavailable | None = None

    def valgrind(self) -> Valgrind:
        """Raises Unavailable where it cannot run."""
        with self._lock:
            try:
                resources = self.host.resources
                self._found = self._found or find_valgrind(resources.cache, resources.workspace)
            except Unavailable as error:
                self._found = error
        if isinstance(self._found, Unavailable):
            raise Unavailable(str(self._found))
        return self._found

    def expect(self, variant: Variant) -> None:
        """Say in advance what will be counted, so that no server has to start twice."""
        with self._lock:
            self._expected.append(variant)

    def count(self, variant: Variant, number: int = 0) -> CountResult:
        """The variant's independent counts go by number. Only the first may be from the cache."""
        return _read(self._file(variant, number))

    def confirm(self, variant: Variant) -> None:
        """Keep the first count for later runs."""
        if (entry := self._entry(variant)) and not entry.exists():
            staged = entry.with_suffix(f".{threading.get_native_id()}")
            shutil.copy(self._file(variant, 0), staged)
            staged.rename(entry)

    def forget(self, variant: Variant) -> None:
        if entry := self._entry(variant):
            self._cached(variant)  # This run's numbers stay as they are.
            entry.unlink(missing_ok=True)

    def _file(self, variant: Variant, number: int) -> Path:
        self.valgrind()
        with self._lock:
            self._plan(variant, number)
            found = self._source(variant, number)
        if isinstance(found, Path):
            return found
        batch, place = found
        # While another thread counts our batch, we count one that is needed later.
        while not batch.results.done() and (mine := self._take(batch)):
            try:
                mine.results.set_result(self._results(mine))
            except BaseException as error:
                mine.results.set_exception(error)
                raise
        result = batch.results.result()[place]
        if isinstance(result, PgaioError):
            raise result
        return result

    def _plan(self, variant: Variant, number: int) -> None:
        """Queue the first counts of all that is expected, or a gate's recount on all its sides."""
        while self._expected:
            self._source(other := self._expected.pop(0), 0)
            self._sides[other.gate].append(other)
        for side in self._sides[variant.gate]:
            self._source(side, number)

    def _source(self, variant: Variant, number: int) -> Path | tuple[_Batch, int]:
        """A cached count, or else the batch that gives it, and its place there."""
        key, sequence = self._key(variant), sequence_of(variant.workload)
        length = sequence.index(variant.workload) + 1 if sequence else RUNS
        self._lengths[key] = max(self._lengths[key], length)
        if cached := self._cached(variant):
            if number == 0:
                return cached
            number -= 1
        number, place = (number, length - 1) if sequence else divmod(number, RUNS)
        batches = self._batches[key, number]
        if not batches or (batches[-1].begun and batches[-1].length < length):
            batches.append(_Batch(variant))
        return next(b for b in batches if not b.begun or b.length >= length), place

    def _take(self, wanted: _Batch) -> _Batch | None:
        with self._lock:
            for batch in (wanted, *(batch for row in self._batches.values() for batch in row)):
                if not batch.begun:
                    # One pass serves every gate that may ask for it.
                    batch.begun, batch.length = True, self._lengths[self._key(batch.variant)]
                    return batch
        return None

    def _results(self, batch: _Batch) -> list[Path | PgaioError]:
        variant, folder = batch.variant, self._folder
        sequence = sequence_of(variant.workload)[: batch.length]
        workloads, runs = (sequence, 1) if sequence else ([variant.workload], RUNS)
        results: list[Path | PgaioError] = []
        for found in one_pass(self.host, self.valgrind(), variant, workloads, runs):
            if isinstance(found, PgaioError):
                results += [found] * runs
                continue
            for result in found:
                results.append(path := folder / f"{id(batch)}-{len(results)}")
                path.write_bytes(gzip.compress(_FORMAT.dump_json(result), compresslevel=1))
        return results

    def _key(self, variant: Variant) -> str:
        what = (sequence_of(variant.workload) or [variant.workload])[0].parameters()
        owner = "" if _can_be_cached(variant) else f"{variant.gate} {variant.name}"
        shared = bool(sequence_of(variant.workload))
        return digest_of([server_key(self.host, variant), repr((what, shared)), owner])

    def _cached(self, variant: Variant) -> Path | None:
        """What the cache held when this run first looked, which other runs cannot take away."""
        if not (entry := self._entry(variant)):
            return None
        with self._lock:
            if entry not in self._from_cache:
                copy = self._folder / f"cached-{len(self._from_cache)}"
                try:
                    copy.write_bytes(data := entry.read_bytes())
                    gzip.decompress(data)  # It has a checksum.
                    self._from_cache[entry] = copy
                except (OSError, EOFError, zlib.error):
                    entry.unlink(missing_ok=True)
                    self._from_cache[entry] = None
            return self._from_cache[entry]

    def _entry(self, variant: Variant) -> Path | None:
        """Its file in the cache, whether or not that exists."""
        if not _can_be_cached(variant):
            return None
        stem = digest_of([self._key(variant), self.valgrind().platform, self._our_code])
        name = f"{variant.build.info.digest}-{variant.setup}-{stem}"
        with self._lock:
            folder = self.host.resources.cache.get("counts", name, lambda _: None)
        return folder / f"{digest_of([repr(variant.workload.parameters())])}.gz"

    @cached_property
    def _our_code(self) -> str:
        folders = (_PACKAGE / name for name in ("probes", "servers", "workloads"))
        paths = (path for folder in folders for path in folder.rglob("*"))
        return digest_of(sorted(path for path in paths if path.suffix in (".py", ".c")))


def _can_be_cached(variant: Variant) -> bool:
    """The fields of a user's own class do not say what its code does."""
    workload = variant.workload
    ours = isinstance(workload, Reader) and type(workload).__module__.startswith("pytest_pgaio.")
    return ours or bool(sequence_of(workload))


def _read(path: Path) -> CountResult:
    result = _FORMAT.validate_json(gzip.decompress(path.read_bytes()))
    totals = result.counts.totals
    result.counts.totals = {name: totals[name] for name in MEASURES if name in totals}
    return result

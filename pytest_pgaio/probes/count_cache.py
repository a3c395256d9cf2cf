"""Counts that have been confirmed, kept for later runs on the same build."""

import gzip
import os
import threading
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from ..builds.build import digest_of
from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..record.measures import MEASURES
from ..workloads.query import Reader
from .base import CountResult
from .table import CALLGRIND_PROBES, PROBES
from .warm import server_key

_PACKAGE = Path(__file__).parents[1]
_FORMAT = TypeAdapter(CountResult)


class CountCache:
    """`platform` is what a count depends on beside its variant: valgrind's own, or `machine`."""

    def __init__(self, host: LocalHost) -> None:
        self._host = host
        self._lock = threading.Lock()

    def get(self, variant: Variant, platform: str) -> CountResult | None:
        if not (entry := self._entry(variant, platform)):
            return None
        try:
            result = _FORMAT.validate_json(gzip.decompress(entry.read_bytes()))
        except (OSError, EOFError, zlib.error):
            entry.unlink(missing_ok=True)
            return None
        totals, result.seconds = result.counts.totals, 0
        result.counts.totals = {name: totals[name] for name in MEASURES if name in totals}
        return result

    def put(self, variant: Variant, platform: str, result: CountResult) -> None:
        if (entry := self._entry(variant, platform)) and not entry.exists() and not result.gaps:
            staged = entry.with_suffix(f".{threading.get_native_id()}")
            with suppress(OSError):  # The count is good, whatever has become of the cache.
                staged.write_bytes(gzip.compress(_FORMAT.dump_json(result), compresslevel=1))
                staged.rename(entry)

    def remove(self, variant: Variant, platform: str) -> None:
        if entry := self._entry(variant, platform):
            entry.unlink(missing_ok=True)

    def _entry(self, variant: Variant, platform: str) -> Path | None:
        """Its file, whether or not that exists."""
        host, workload = self._host, variant.workload
        runs_a_script = workload.may_write and not isinstance(workload, Reader)
        if not workload.is_ours or runs_a_script or workload.dataset().unfollowed:
            return None
        what = [server_key(host, variant), repr(workload.parameters()), platform]
        with self._lock:
            name = f"{variant.build.info.digest}-{self._our_code}"
            folder = host.resources.cache.get("counts", name, lambda _: None)
        return folder / f"{digest_of([*what, str(host.resources.disk_for(workload).spec)])}.gz"

    @cached_property
    def machine(self) -> str:
        """What a count on an ordinary server also depends on."""
        resources = self._host.resources
        place = os.uname(), os.cpu_count(), resources.workspace.path.stat().st_dev
        return digest_of([repr(place), resources.client.bindir / "pgbench"])

    @cached_property
    def _our_code(self) -> str:
        folders = (_PACKAGE / name for name in ("probes", "hosts", "servers", "workloads"))
        paths = (path for folder in folders for path in folder.rglob("*"))
        measures = [repr(probe.measures) for probe in PROBES]
        measures += [repr(probe.measures) for probe in CALLGRIND_PROBES]
        return digest_of([*measures, *sorted(p for p in paths if p.suffix in (".py", ".c"))])

"""The baselines that one run is judged against: their file, their entries and their builds."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..history import baselines as store
from ..record.build import BuildInfo
from ..record.entry import Entry
from ..system.cache import Cache
from ..system.errors import PgaioError
from .context import Context
from .reference import Implied, implied_reference


class StoredBaselines:
    def __init__(
        self,
        cache: Cache,
        subject: BuildInfo,
        profile: str,
        *,
        root: Path,
        folder: Path | None,
        recording: bool,
        gates: Collection[str],
    ) -> None:
        """`folder` is the user's choice; the default is under `root`. `gates` are this run's."""
        self._cache = cache
        self._subject = subject
        self.path = path = (folder or root / "baselines") / store.file_name(subject.major, profile)
        store.remember(cache, path)
        if path.parent.exists() and not path.parent.is_dir():
            raise PgaioError(f"{path.parent} is not a folder; give --pgaio-baselines a folder")
        if recording and not folder and path.parent.is_symlink():
            raise PgaioError(f"{path.parent} is a link; to write there, give --pgaio-baselines")
        self._baselines, self.origin = store.Baselines(), f"none yet in {path}"
        if os.path.lexists(path):
            self._baselines, self.origin = store.read_baselines(path), str(path)
        elif not (folder or recording) and (shipped := _shipped_for(gates, path.name)):
            self._baselines, self.origin = shipped, f"those shipped with pytest-pgaio (no {path})"
        self._entries = self._baselines.by_gate()

    def entry(self, gate: str, parameters: dict[str, Any]) -> Entry | None:
        return store.entry_with(self._entries[gate], parameters)

    def reference_for(self, entry: Entry | None) -> Implied:
        stored = self._baselines.build_of(entry)
        return implied_reference(self._cache, stored, self._subject) if stored else Implied()

    def lack(self, gate: str, entry: Entry | None) -> str:
        """What is missing, should the gate find no baseline that it can use."""
        if entry:
            return "no baseline for this testbed"
        if self._entries[gate]:
            return "its baseline has other parameters"
        major = self._subject.major
        if not (
            self._baselines.gates or any(store.shipped_folder().glob(store.file_name(major, "*")))
        ):
            return f"no baseline, as none are shipped for PostgreSQL {major}"
        return "no baseline"


def _shipped_for(gates: Collection[str], name: str) -> store.Baselines | None:
    """The shipped baselines, unless they cover none of these gates, such as a user's own."""
    if not (path := store.shipped_folder() / name).exists():
        return None
    shipped = store.read_baselines(path)
    return None if shipped.by_gate().keys().isdisjoint(gates) else shipped


def baselines_of_run(context: Context, root: Path, gates: Collection[str]) -> StoredBaselines:
    options = context.options
    return StoredBaselines(
        context.cache,
        context.subject.info,
        options.profile.name,
        root=root,
        folder=options.baselines,
        recording=options.update_baselines,
        gates=gates,
    )

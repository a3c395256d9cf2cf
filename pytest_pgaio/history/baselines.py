"""The baseline file: one for each major version and profile."""

import hashlib
import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from ..record.build import BuildInfo
from ..record.entry import Entry
from ..record.upgrade import upgrade_baselines
from ..system.cache import Cache
from ..system.errors import PgaioError
from ..system.files import Model, read_model, read_text, write_text

FORMAT = 4
LIMIT_MB = 16


class Baselines(Model):
    format: Literal[4] = 4
    builds: list[BuildInfo] = []
    """Oldest first."""
    gates: list[Entry] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        digests, keys = {build.digest for build in self.builds}, set()
        for entry in self.gates:
            if entry.build not in digests:
                raise ValueError(f"{entry.gate} names the build {entry.build}, which is not listed")
            if _key(entry) in keys:
                raise ValueError(f"{entry.gate} stands twice with the same parameters")
            keys.add(_key(entry))
        return self

    def by_gate(self) -> defaultdict[str, list[Entry]]:
        """Each gate's entries, which differ in their parameters."""
        entries = defaultdict(list)
        for entry in self.gates:
            entries[entry.gate].append(entry)
        return entries

    def build_of(self, entry: Entry | None) -> BuildInfo | None:
        """The build that an entry was recorded from; for a gate without one, the newest."""
        builds = [build for build in self.builds if not entry or build.digest == entry.build]
        return builds[-1] if builds else None

    def write(self, path: Path) -> None:
        used = {entry.build for entry in self.gates}
        tidy = Baselines(
            builds=[build for build in self.builds if build.digest in used],
            gates=sorted(self.gates, key=_key),
        )
        data = {"format": FORMAT, **tidy.model_dump(mode="json", exclude_defaults=True)}
        text = json.dumps(data, indent=2, ensure_ascii=False)
        # An estimate on one line keeps a change to one line of diff.
        flat = r'\{\n\s+("value": [^{}]*?)\n\s+\}'
        write_text(
            path, re.sub(flat, lambda m: "{" + re.sub(r"\n\s+", " ", m[1]) + "}", text) + "\n"
        )


def entry_with(entries: list[Entry], parameters: dict[str, Any]) -> Entry | None:
    return next((entry for entry in entries if entry.parameters == parameters), None)


def file_name(major: int, profile: str) -> str:
    return f"pg{major}-{profile}.json"


def read_baselines(path: Path) -> Baselines:
    return read_model(path, Baselines, version=FORMAT, limit_mb=LIMIT_MB, upgrade=upgrade_baselines)


def shipped_folder() -> Path:
    """In a wheel they are inside the package; in a checkout, beside it."""
    here = Path(__file__).parent
    return here / "shipped" if (here / "shipped").is_dir() else here.parents[1] / "baselines"


def remember(cache: Cache, path: Path) -> None:
    """Note a baseline file, so that pruning the cache spares the builds that it names."""
    name = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
    write_text(cache.folder("baselines") / name, str(path))


def named_builds(cache: Cache) -> set[str]:
    """The builds that pruning must spare. A file that cannot be read might name any of them."""
    names = set()
    for note in cache.folder("baselines").glob("[!.]*"):
        try:
            if not _is_gone(path := Path(read_text(note, 1))):
                names |= {build.cache_name for build in read_baselines(path).builds}
        except PgaioError as error:
            cache.say(f"every build stays in the cache until this is repaired or removed: {error}")
            return {entry.name for entry in cache.folder("builds").glob("*")}
    return names


def _is_gone(path: Path) -> bool:
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _key(entry: Entry) -> tuple[str, str]:
    return entry.gate, json.dumps(entry.parameters, sort_keys=True)

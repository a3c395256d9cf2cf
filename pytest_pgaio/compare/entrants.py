"""The builds that a comparison is about, each with a short name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..builds.build import OLDEST_REFERENCE, Build
from ..builds.checkout import Checkout
from ..builds.conda import provision
from ..builds.keep import keep
from ..builds.series import build_series
from ..builds.source import compile_tree
from ..record.comparison import NamedBuild
from ..system.cache import Cache
from ..system.errors import PgaioError

LONGEST_NAME = 16


@dataclass(frozen=True)
class Entrant:
    name: str
    build: Build
    title: str = ""
    against: tuple[str, ...] = ()
    """The names of the builds that it is compared with."""

    def named(self) -> NamedBuild:
        return NamedBuild(name=self.name, title=self.title, info=self.build.info)


def choose_entrants(
    cache: Cache, given: Sequence[str], source: Path | None, patches: Sequence[Path]
) -> list[Entrant]:
    """The first is the one that all others are compared with."""
    if patches and not source:
        raise PgaioError("--patches needs --source, the PostgreSQL source to apply them to")
    entrants: list[Entrant] = []

    def add(name: str, build: Build, title: str = "", *also: str) -> str:
        if name in (entrant.name for entrant in entrants):
            name = f"{name} #{len(entrants) + 1}"
        first = [entrant.name for entrant in entrants[:1]]
        entrants.append(Entrant(name, build, title, tuple(dict.fromkeys([*first, *also]))))
        return name

    revisions = False
    for text in given:
        path = Path(text).expanduser()
        if re.fullmatch(r"[0-9]{1,2}(\.[0-9]+)?", text):
            build = _release(cache, text)
            add(build.info.version, build)
        elif (path / "postgres").is_file() or (path.is_dir() and not source):
            add(_short_name(path), keep(cache, path), text)
        elif source:
            add(text[:LONGEST_NAME], compile_tree(cache, Checkout.at(source), text))
            revisions = True
        else:
            raise PgaioError(
                f"--build: {text!r} is neither a directory nor a release such as 18; "
                "a git revision needs --source"
            )
    if source and patches:
        base, *steps = build_series(cache, source, patches)
        first = last = add("base", base.build, base.title)
        for number, step in enumerate(steps, 1):
            last = add(f"patch {number}", step.build, step.title, first, last)
    elif source and (not revisions or len(given) == 1):
        checkout = Checkout.at(source)
        if not given:
            commit, branch = checkout.merge_base(checkout.base_branches())
            add("base", compile_tree(cache, checkout, commit), f"the merge base with {branch}")
        add("working tree", compile_tree(cache, checkout), str(source))
    return entrants


def _release(cache: Cache, release: str) -> Build:
    if int(release.partition(".")[0]) < OLDEST_REFERENCE:
        raise PgaioError(f"--build: expected {OLDEST_REFERENCE} or newer, got {release}")
    return provision(cache, release)


def _short_name(bindir: Path) -> str:
    """The last folder that says something: `patched` for ~/patched/install/bin."""
    parts = [part for part in bindir.absolute().parts if part not in ("bin", "install", "..")]
    return parts[-1][:LONGEST_NAME]

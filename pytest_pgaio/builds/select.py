"""From what the user typed to builds with short names."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..options.table import Options
from ..system.cache import Cache
from ..system.errors import PgaioError
from ..system.process import run
from .build import OLDEST_REFERENCE, OLDEST_SUBJECT, Build, identify
from .conda import provision
from .keep import keep
from .meson import check_meson
from .sides import Source

LONGEST_NAME = 16
_RELEASE = re.compile(r"[0-9]{1,2}(\.[0-9]+)?")
_COMMON_FOLDERS = {"/", "bin", "install", "inst", "tmp_install", "usr", "local", "lib"}


@dataclass(frozen=True)
class Choice:
    """One of the builds that a command was asked about."""

    build: Build
    title: str = ""
    """What its short name stands for."""
    follows: int | None = None
    """For a step of a patch series, the place of the step before it."""

    @property
    def name(self) -> str:
        return self.build.info.name or self.build.info.digest[:8]


def source_of(cache: Cache, options: Options) -> Source | None:
    if not options.source:
        return None
    return Source(cache, options.source, options.patches, options.base, options.meson)


def subject_build(cache: Cache, options: Options, source: Source | None = None) -> Build:
    others = [options.reference] if options.reference else []
    if options.bindir:
        return _installation(cache, options.bindir, others, OLDEST_SUBJECT)
    if source:
        info = (build := source.build(source.patched)).info
        name = "working tree" if info.modified else info.branch or "HEAD"
        return build.with_info(name="patched" if source.series else _shortened(name))
    with suppress(PgaioError):
        if bindir := installed_bindir():
            identify(bindir, OLDEST_SUBJECT)
            return _installation(cache, bindir, others)
    build = provision(cache)
    return build.with_info(name=build.info.version)


def check_source(source: Source, options: Options) -> None:
    """Refuse, before anything is built, a source that has nothing to compare with."""
    word, major = options.reference, source.patched.major
    check_meson(source.meson, [source.patched])
    if 0 < major < OLDEST_SUBJECT:
        raise PgaioError(
            f"{source.path} holds PostgreSQL {major}; expected {OLDEST_SUBJECT} or newer"
        )
    if word is None and not options.update_baselines:
        _ = source.unpatched
    elif word and word != "none" and not _is_installed(word):
        source.checkout.commit(word)


def _is_installed(word: str) -> bool:
    return bool(_RELEASE.fullmatch(word)) or Path(word, "postgres").expanduser().is_file()


def installed_bindir() -> Path | None:
    program = shutil.which("pg_config")
    return Path(run([program, "--bindir"]).strip()) if program else None


def reference_build(
    cache: Cache, options: Options, subject: Build, source: Source | None = None
) -> Build | None:
    """The build that the options name or imply. A baseline may supply one where they do not."""
    if options.reference == "none":
        return None
    if options.reference is None:
        if not source or options.update_baselines:
            return None
        return source.base_build("base" if source.series or source.base else "merge base")
    others = [str(options.bindir)] if options.bindir else []
    flags = ("--pgaio-reference", "--pgaio-source")
    build = _build_for(cache, options.reference, source, others, flags)
    if build.info.name and build.info.name == subject.info.name:
        return build.with_info(name=f"{build.info.name} #2")
    return build


def choose_builds(
    cache: Cache, words: Sequence[str], source: Source | None, *, steps: bool = True
) -> list[Choice]:
    """The builds of --build, --source and --patches. All others are compared with the first.

    Without `steps`, a series is built only as a whole.
    """
    series = source.series if source else None
    if source and source.meson:
        revisions = [word for word in words if not _is_installed(word)]
        several = len(words) > 1 and revisions and not series
        check_meson(source.meson, map(source.revision, revisions) if several else [source.patched])
    choices = []
    for word in words:
        build = _build_for(cache, word, source, words, ("--build", "--source"))
        choices.append(Choice(build, word if build.info.origin == "installed" else ""))
    several_with_a_revision = len(words) > 1 and any(c.build.info.commit for c in choices)
    if source and series:
        choices.append(Choice(source.base_build("base"), series.record.base_title))
        for number, tree in enumerate(series.steps, 1):
            if steps or tree is series.steps[-1]:
                build = source.build(tree).with_info(name=f"patch {number}")
                choices.append(Choice(build, series.record.patches[number - 1], len(choices) - 1))
    elif source and not several_with_a_revision:
        if not words:
            build = source.base_build("base")
            title = source.base or f"the merge base with {build.info.branch}"
            choices.append(Choice(build, title))
        build = source.build(source.patched).with_info(name="working tree")
        choices.append(Choice(build, str(source.path)))
    return _told_apart(choices)


def short_name(bindir: Path, others: Sequence[Path] = ()) -> str:
    """The last folder that says something, and that the others lack: `patched` for
    ~/patched/install/bin, `old` for old/pgsql/bin beside new/pgsql/bin."""
    folders = _telling_folders(bindir) or ["installed"]
    alike = [theirs for theirs in map(_telling_folders, others) if theirs != folders]
    taken = {folder for theirs in alike if theirs[-1:] == folders[-1:] for folder in theirs}
    name = next((folder for folder in reversed(folders) if folder not in taken), folders[-1])
    return _shortened(os.fsencode(name).decode(errors="replace"))


def _telling_folders(bindir: Path) -> list[str]:
    parts = Path(os.path.abspath(os.path.expanduser(bindir))).parts
    return [part for part in parts if part not in _COMMON_FOLDERS]


def _shortened(name: str) -> str:
    """Both ends stay, since versions of one patch tend to differ in either."""
    half = LONGEST_NAME // 2 - 1
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}..{name[-half:]}"


def _told_apart(choices: Sequence[Choice]) -> list[Choice]:
    named: list[Choice] = []
    for number, choice in enumerate(choices, 1):
        taken = choice.name in (earlier.name for earlier in named)
        name = f"{choice.name} #{number}" if taken else choice.name
        named.append(Choice(choice.build.with_info(name=name), choice.title, choice.follows))
    return named


def _build_for(
    cache: Cache, word: str, source: Source | None, others: Sequence[str], flags: tuple[str, str]
) -> Build:
    """A release, a bin directory or a revision. `flags` gave the word and the source."""
    if _RELEASE.fullmatch(word):
        if int(word.partition(".")[0]) < OLDEST_REFERENCE:
            raise PgaioError(f"{flags[0]}: expected {OLDEST_REFERENCE} or newer, got {word}")
        build = provision(cache, word)
        return build.with_info(name=build.info.version)
    path = Path(os.path.expanduser(word))
    if (path / "postgres").is_file() or (path.is_dir() and not source):
        return _installation(cache, path, others)
    if not source:
        raise PgaioError(
            f"{flags[0]}: {word!r} is neither a directory nor a release such as 18; "
            f"a git revision needs {flags[1]}"
        )
    name = word[:10] if re.fullmatch(r"[0-9a-f]{11,}", word) else _shortened(word)
    return source.build(source.revision(word)).with_info(name=name)


def _installation(
    cache: Cache, bindir: Path, others: Sequence[str], oldest: int = OLDEST_REFERENCE
) -> Build:
    build = keep(cache, bindir, oldest)
    if build.bindir == bindir.resolve():  # A folder in the cache says nothing.
        return build
    return build.with_info(name=short_name(bindir, [Path(other) for other in others]))

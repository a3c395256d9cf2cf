"""Copying an installation into the cache. Servers run the copy.

So a reinstall cannot change a run or a baseline's build, and the servers' user can run an
installation from root's home.
"""

import os
import shutil
from pathlib import Path

from ..record.build import BuildInfo
from ..system.cache import Cache
from .build import (
    OLDEST_REFERENCE,
    PROGRAMS,
    UNUSED,
    Build,
    cached,
    files_digest,
    identify,
    is_conda,
    libpq,
    load,
    pg_config,
    programs_digest,
    seal,
    server_folders,
)

_CLIENTS = ("psql", "pg_restore")
"""Copied if they are there. They are clients, and no part of the digest."""


def keep(cache: Cache, bindir: Path, oldest: int = OLDEST_REFERENCE) -> Build:
    bindir = bindir.resolve()
    if bindir.is_relative_to(cache.folder("builds")):
        found = cached(cache, bindir.relative_to(cache.folder("builds")).parts[0])
        if found and found.info.major >= oldest:
            return found
    info = identify(bindir, oldest)
    return load(cache.get("builds", info.digest, lambda entry: _copy(bindir, info, entry)))


def is_same(cache: Cache, stored: BuildInfo, subject: BuildInfo) -> bool:
    """Whether a baseline is from this very build."""
    if not stored.programs_only:
        return stored.cache_name == subject.cache_name
    then, now = cached(cache, stored.cache_name), cached(cache, subject.cache_name)
    mark = cache.folder("builds") / subject.cache_name / f"programs-{stored.digest}"
    if not (now and mark.exists()):
        return False
    return not then or files_digest(then.bindir) == files_digest(now.bindir)


def _copy(bindir: Path, info: BuildInfo, entry: Path) -> None:
    folders, conda = server_folders(bindir), is_conda(bindir)
    # PostgreSQL finds these relative to its programs, so their layout has to stay.
    top = os.path.commonpath([bindir, *folders.values()])
    copy = entry / "install" / bindir.relative_to(top)
    copy.mkdir(parents=True)
    programs = [*PROGRAMS, *(name for name in _CLIENTS if (bindir / name).is_file())]
    for name in programs:
        shutil.copy2(bindir / name, copy)
    for name, folder in folders.items():
        place = Path("install") / folder.relative_to(top)
        shutil.copytree(folder, entry / place, symlinks=True, ignore=UNUSED, dirs_exist_ok=True)
        _replace_outward_links(folder, entry / place)
        for program in programs if conda else ():
            _repoint(copy / program, name, entry.with_name(info.digest) / place)
    for library in [] if conda else libpq(pg_config(bindir)):
        (copy.parent / "libpq").mkdir()
        shutil.copy2(library, copy.parent / "libpq")
    (entry / f"programs-{programs_digest(bindir)}").touch()
    seal(entry, copy, info)


def _replace_outward_links(original: Path, copy: Path) -> None:
    """A link that leaves the copy would break, or follow a later reinstall."""
    for link in [path for path in copy.rglob("*") if path.is_symlink()]:
        target = original / link.relative_to(copy)
        if target.is_file() and not link.resolve().is_relative_to(copy):
            link.unlink()
            shutil.copy2(target, link)


def _repoint(program: Path, old: str, new: Path) -> None:
    """conda's programs hold absolute folders, with padding for the purpose of replacing them."""
    before, after = os.fsencode(old), os.fsencode(new)
    width = max(len(before), len(after)) + 1
    data = program.read_bytes()
    program.chmod(0o700)
    program.write_bytes(data.replace(before.ljust(width, b"\0"), after.ljust(width, b"\0")))

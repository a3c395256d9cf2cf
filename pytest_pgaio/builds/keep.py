"""Copying an installation into the cache. Servers run the copy.

So a reinstall cannot change a run or a baseline's build, and the servers' user can run an
installation from root's home.
"""

import os
import shutil
from pathlib import Path

from ..record.build import BuildInfo
from ..system.cache import Cache
from .build import OLDEST_REFERENCE, PROGRAMS, Build, cached, identify, libpq, load, pg_config, seal

_CLIENTS = ("psql", "pg_restore")
"""Copied if they are there. They are no part of the digest, which keys stored baselines."""
_UNUSED = shutil.ignore_patterns("*.a", "bitcode", "pgxs", "doc", "man", "locale", "terminfo")


def keep(cache: Cache, bindir: Path, oldest: int = OLDEST_REFERENCE) -> Build:
    bindir = bindir.resolve()
    if bindir.is_relative_to(cache.folder("builds")):
        found = cached(cache, bindir.relative_to(cache.folder("builds")).parts[0])
        if found and found.info.major >= oldest:
            return found
    info = identify(bindir, oldest)
    return load(cache.get("builds", info.digest, lambda entry: _copy(bindir, info, entry)))


def _copy(bindir: Path, info: BuildInfo, entry: Path) -> None:
    paths = pg_config(bindir)
    folders = {paths[name]: Path(paths[name]) for name in ("SHAREDIR", "PKGLIBDIR")}
    conda = (bindir.parent / "conda-meta").is_dir()
    if conda:
        folders = {name: bindir.parent / folder.name for name, folder in folders.items()}
    # PostgreSQL finds these relative to its programs, so their layout has to stay.
    top = os.path.commonpath([bindir, *folders.values()])
    copy = entry / "install" / bindir.relative_to(top)
    copy.mkdir(parents=True)
    programs = [*PROGRAMS, *(name for name in _CLIENTS if (bindir / name).is_file())]
    for name in programs:
        shutil.copy2(bindir / name, copy)
    for name, folder in folders.items():
        place = Path("install") / folder.relative_to(top)
        shutil.copytree(folder, entry / place, symlinks=True, ignore=_UNUSED, dirs_exist_ok=True)
        _replace_outward_links(folder, entry / place)
        for program in programs if conda else ():
            _repoint(copy / program, name, entry.with_name(info.digest) / place)
    for library in [] if conda else libpq(paths):
        (copy.parent / "libpq").mkdir()
        shutil.copy2(library, copy.parent / "libpq")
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

"""One PostgreSQL installation: what it is, and its entry in the cache."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..record.build import BuildInfo
from ..system.cache import Cache
from ..system.errors import PgaioError
from ..system.process import run
from .trees import Tree

PROGRAMS = ("postgres", "initdb", "pg_ctl", "pg_config", "pg_controldata", "pg_resetwal", "pgbench")
OLDEST_SUBJECT = 18
OLDEST_REFERENCE = 17
UNUSED = shutil.ignore_patterns("*.a", "bitcode", "pgxs", "doc", "man", "locale", "terminfo")
"""What our servers never read of an installation."""


@dataclass(frozen=True, eq=False)
class Build:
    bindir: Path
    info: BuildInfo
    tree: Tree | None = None
    """Its source, if it was compiled for this run."""
    options_off: Mapping[str, str] = field(default_factory=dict)
    """If so, the meson options that would have compiled more of it, with their values."""

    @cached_property
    def paths(self) -> dict[str, str]:
        return pg_config(self.bindir)

    @cached_property
    def env(self) -> dict[str, str]:
        """A copy must not load libpq from where its original was installed."""
        libraries = self.bindir.parent / "libpq"
        return {"LD_LIBRARY_PATH": str(libraries)} if libraries.is_dir() else {}

    @cached_property
    def settings(self) -> frozenset[str]:
        """The settings that this build lists for postgresql.conf."""
        text = run([self.bindir / "postgres", "--describe-config"])
        return frozenset(line.partition("\t")[0].lower() for line in text.splitlines())

    @cached_property
    def compiler(self) -> str:
        """As the server's version() names it."""
        named = re.search(
            rb"compiled by (.{1,200}?), \d+-bit", (self.bindir / "postgres").read_bytes()
        )
        return named[1].decode(errors="replace") if named else ""

    def has_module(self, name: str) -> bool:
        return "/" not in name and any(Path(self.paths["PKGLIBDIR"]).glob(f"{name}.*"))

    def with_info(self, **changes: object) -> "Build":
        return replace(self, info=self.info.model_copy(update=changes))


def ask(bindir: Path, name: str, settings: Mapping[str, str] | None = None) -> str:
    """The value that a server would give `name` under `settings`, without starting one."""
    given = {"config_file": os.devnull, **(settings or {})}
    arguments = [f"--{key}={value}" for key, value in given.items()]
    return run([bindir / "postgres", "-C", name, "-D", bindir, *arguments]).strip()


def identify(bindir: Path, oldest: int = OLDEST_REFERENCE) -> BuildInfo:
    if not (bindir / "postgres").is_file():
        nested = (bindir / "bin" / "postgres").is_file()
        hint = f"did you mean {bindir / 'bin'}?" if nested else "expected `pg_config --bindir`"
        raise PgaioError(f"{bindir} holds no postgres program; {hint}")
    banner = run([bindir / "postgres", "--version"]).strip()
    if not (version := re.search(r"\(PostgreSQL\) ((\d+)[0-9a-z.]{0,16})", banner)):
        raise PgaioError(f"{bindir / 'postgres'} is not PostgreSQL: it says {banner[:80]!r}")
    if int(version[2]) < oldest:
        raise PgaioError(f"{bindir} holds PostgreSQL {version[1]}; expected {oldest} or newer")
    if missing := [name for name in PROGRAMS if not (bindir / name).is_file()]:
        raise PgaioError(f"{bindir} lacks {', '.join(missing)}; install the whole of PostgreSQL")
    paths = pg_config(bindir)
    return BuildInfo(
        digest=digest_of([programs_digest(bindir), files_digest(bindir)]),
        version=version[1],
        origin="installed",
        options=_options(bindir, paths),
    )


def programs_digest(bindir: Path) -> str:
    """The programs and libraries alone."""
    paths = pg_config(bindir)
    libraries = sorted(Path(paths["PKGLIBDIR"]).glob("*.so")) + libpq(paths)
    return digest_of([*(bindir / name for name in PROGRAMS), *libraries])


def files_digest(bindir: Path) -> str:
    """The names and contents of all the files that a server may read."""
    parts: list[Path | str] = []
    for top in server_folders(bindir).values():
        for folder, inner, names in os.walk(top):
            inner[:] = sorted(set(inner) - UNUSED(folder, inner))
            for name in sorted(set(names) - UNUSED(folder, names)):
                if (path := Path(folder, name)).is_file():
                    parts += [str(path.relative_to(top)), path]
    return digest_of(parts)


def server_folders(bindir: Path) -> dict[str, Path]:
    """share/ and the modules' folder, each by the name that the programs hold for it."""
    paths = pg_config(bindir)
    folders = {paths[name]: Path(paths[name]) for name in ("SHAREDIR", "PKGLIBDIR")}
    if is_conda(bindir):
        return {name: bindir.parent / folder.name for name, folder in folders.items()}
    return folders


def is_conda(bindir: Path) -> bool:
    return (bindir.parent / "conda-meta").is_dir()


def cached(cache: Cache, name: str) -> Build | None:
    entry = cache.find("builds", name)
    return load(entry) if entry else None


def load(entry: Path) -> Build:
    info = BuildInfo.model_validate_json((entry / "build.json").read_bytes())
    return Build((entry / "bindir").resolve(), info)


def seal(entry: Path, bindir: Path, info: BuildInfo) -> None:
    """Make a folder that holds an installation loadable as a cache entry."""
    (entry / "build.json").write_text(info.model_dump_json(), encoding="utf-8")
    (entry / "bindir").symlink_to(bindir.relative_to(entry))


def digest_of(parts: Iterable[Path | str]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.read_bytes() if isinstance(part, Path) else os.fsencode(part))
        digest.update(b"\0")
    return digest.hexdigest()[:16]


def pg_config(bindir: Path) -> dict[str, str]:
    rows = (line.partition(" = ") for line in run([bindir / "pg_config"]).splitlines())
    return {key: value for key, _, value in rows}


def libpq(paths: Mapping[str, str]) -> list[Path]:
    return sorted(Path(paths["LIBDIR"]).glob("libpq.so.5"))


def compiler_options(paths: Mapping[str, str]) -> list[str]:
    flags = paths.get("CFLAGS", "").split()
    level = [flag for flag in flags if flag.startswith("-O")][-1:]
    return level + sorted({flag for flag in flags if flag.startswith(("-march", "-fsanitize="))})


def _options(bindir: Path, paths: Mapping[str, str]) -> list[str]:
    """The build options that change speed. Two builds are like for like when these agree."""
    options = compiler_options(paths)
    if ask(bindir, "debug_assertions") == "on":
        options.append("cassert")
    try:
        ask(bindir, "io_method", {"io_method": "io_uring"})
    except PgaioError:
        return options
    return [*options, "liburing"]

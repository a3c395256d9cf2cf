"""A user's postgresql.conf, parsed by a running server that never applies it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..builds.build import Build
from ..system.errors import BadFile, PgaioError
from ..system.files import read_text
from .local import LocalServer
from .settings import allowed, has_setting, libraries_in, render, validate

LIMIT_MB = 4
MAX_DEPTH = 10
_INCLUDE = re.compile(
    r"\s*(include|include_if_exists|include_dir)\b\s*=?\s*(?:'((?:[^']|'')*)'|([^\s#']+))\s*(#.*)?",
    re.IGNORECASE,
)
# pg_settings' categories for what ties a server to its machine, its network and its standbys.
_OUR_CATEGORIES = re.compile(
    r"File Locations|Reporting and Logging|Replication|Write-Ahead Log / (Archiv|Recovery Target)"
    r"|Connections and Authentication / (Authentication|SSL|TCP)"
)
_OUR_NAMES = re.compile(
    r"lc_\w+|unix_socket_\w+|bonjour\w*|(dynamic_library|extension_control)_path|(default|temp)_tablespaces?|track_counts"
)


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    settings: dict[str, str]
    left_out: dict[str, list[str]]
    """Names, by the reason."""

    def note(self) -> str | None:
        parts = [f"{', '.join(names)} ({why})" for why, names in self.left_out.items()]
        return f"left out of {self.path.name}: {'; '.join(parts)}" if parts else None


def read_config(path: Path, server: LocalServer, others: Sequence[Build] = ()) -> ConfigFile:
    """`server` is a throwaway one. The settings are those that its build or an `other` has."""
    builds = [server.launch.build, *others]
    absent = "not in any build" if others else "not in this build"
    categories: dict[str, str] = dict(server.sql("SELECT lower(name), category FROM pg_settings"))
    settings: dict[str, str] = {}
    left_out: dict[str, list[str]] = {}
    faults = []
    for name, (value, where) in _parse(path, server).items():
        if listed := libraries_in(name, value):
            there = [each for each in listed if any(build.has_module(each) for build in builds)]
            value = ",".join(there)
            for library in (each for each in listed if each not in there):
                left_out.setdefault(absent, []).append(library)
        why = _why_ours(name, categories.get(name, ""))
        if why or not any(has_setting(build, name) for build in builds):
            left_out.setdefault(why or absent, []).append(name)
            continue
        try:
            validate(builds, {name: value})
        except PgaioError as error:
            faults.append(f"{where}: {error}")
        settings[name] = value
    if faults:
        raise BadFile("\n".join(faults))
    return ConfigFile(path, settings, left_out)


def config_files(path: Path | None) -> list[Path]:
    """The file and all that it includes."""
    return list(dict.fromkeys([path, *(file for file, _, _ in _lines(path, 0))])) if path else []


def _why_ours(name: str, category: str) -> str | None:
    try:
        allowed({name: ""})
    except PgaioError:
        is_method = name.startswith("io_")
        return "--io-method and --io-workers choose these" if is_method else "we must own these"
    ours = _OUR_NAMES.fullmatch(name) or _OUR_CATEGORIES.match(category)
    return "we must own these" if ours else None


def _parse(path: Path, server: LocalServer) -> dict[str, tuple[str, str]]:
    """Each setting's last value, and where it stands."""
    lines = [(f"{file}, line {number}", text) for file, number, text in _lines(path, 0)]
    copy = server.folder / "user.conf"
    copy.write_text("".join(f"{text}\n" for _, text in lines), encoding="utf-8")
    server.workspace.give(copy)
    # The view reads the files as they are now. Nothing reloads them.
    with (server.data / "postgresql.conf").open("a", encoding="utf-8") as ours:
        ours.write(render({"include": str(copy)}))
    rows = server.sql(
        "SELECT sourceline, lower(name), setting FROM pg_file_settings"
        " WHERE sourcefile = %s ORDER BY seqno",
        [str(copy)],
    )
    if bad := [lines[min(number, len(lines)) - 1] for number, name, _ in rows if name is None]:
        shown = "\n".join(f"{where}: syntax error in {text.strip()[:80]!r}" for where, text in bad)
        raise BadFile(f"{shown}\nexpected name = value, with single quotes around any text")
    return {name: (value, lines[number - 1][0]) for number, name, value in rows}


def _lines(path: Path, depth: int) -> Iterator[tuple[Path, int, str]]:
    """Each line with its place, and included files in theirs: the server's user may not get in."""
    if depth > MAX_DEPTH:
        raise BadFile(f"{path} is included more than {MAX_DEPTH} deep; does it include itself?")
    try:
        content = read_text(path, LIMIT_MB)
    except PgaioError as error:
        raise BadFile(str(error)) from None
    for number, text in enumerate(content.split("\n"), 1):
        include = _INCLUDE.fullmatch(text)
        yield path, number, "" if include else text
        if not include:
            continue
        directive = include[1].lower()
        target = path.parent / (include[3] or include[2].replace("''", "'"))
        # A file that was copied from a server often comes without its empty conf.d.
        files = sorted(target.glob("[!.]*.conf")) if directive == "include_dir" else [target]
        for file in files:
            if directive != "include_if_exists" or file.exists():
                yield from _lines(file, depth + 1)

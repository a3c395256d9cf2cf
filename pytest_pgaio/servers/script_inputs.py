"""What a user's script reads beside itself. In doubt, it is taken to read what we cannot follow."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..builds.build import digest_of

_CR = re.compile(r"\r\n?")
_NOT_CODE = re.compile(
    r"^[ \t]*--.*|(?<=FROM stdin;\n)(?s:.*?)(?:^\\\.$|\Z)", re.IGNORECASE | re.MULTILINE
)
_PATH = r"(?:E?'(?P<quoted>(?:[^'\n]|'')++)'(?!\s*(?:\|\||'))|(?P<bare>[^\s;,()'\"]*))"
_INCLUDES = re.compile(rf"\\(?:ir?|include|include_relative)[ \t]+{_PATH}")
_CLIENT_READS = re.compile(
    rf"\\(?:copy\s++(?!\()[^\n]*?[\s)]from\b|lo_import)[ \t]*{_PATH}", re.IGNORECASE
)
_SERVER_READS = re.compile(
    r"(?:(?<![\\\w])COPY\s++(?!\()[^;]{0,4000}?\bFROM\b"
    r"|(?<![\\\w])(?:pg_read_(?:binary_)?file|lo_import)\s*\("
    rf"|\b(?:OPTIONS\s*\([^;)]*?)\bfilename\b)\s*{_PATH}",
    re.IGNORECASE,
)
_UNKNOWABLE = re.compile(
    r"\\(?:!|cd\s|getenv\s|(?:set)?shell\s|\w+[ \t][^\n'`]*`)|\bprogram\s+E?'"
    r"|\b(?:pg_ls_dir|dblink|postgres_fdw|pl(?:python3|perl|tcl)u)\b",
    re.IGNORECASE,
)


@dataclass
class Inputs:
    staged: list[Path] = field(default_factory=list)
    """The files that psql looks for relative to the script."""
    others: list[Path] = field(default_factory=list)
    """Those that are read in place, or that a command which we cannot follow names."""
    texts: dict[Path, str] = field(default_factory=dict)
    """Of the script and of those that it includes."""
    unfollowed: str = ""
    """The first place that reads something which is not known before it runs."""

    @classmethod
    def of(cls, script: Path, read: Callable[[Path], str]) -> "Inputs":
        inputs, scripts = cls(), [script]
        for file in scripts:
            text = inputs.texts[file] = _NOT_CODE.sub(_line_ends, _CR.sub("\n", read(file)))
            folders = (file.parent, script.parent)
            for pattern in (_INCLUDES, _CLIENT_READS, _SERVER_READS):
                for match in pattern.finditer(text):
                    name = (match["quoted"] or "").replace("''", "'") or match["bare"]
                    if name.lower() == "stdin":
                        continue
                    found = _existing(name, folders)
                    if pattern is _SERVER_READS:
                        found = found if match["quoted"] and os.path.isabs(name) else []
                    if not found:
                        inputs._give_up(file, match, folders)
                    (inputs.others if pattern is _SERVER_READS else inputs.staged).extend(found)
                    if pattern is _INCLUDES:
                        scripts += [each for each in found if each not in scripts]
            for match in _UNKNOWABLE.finditer(text):
                inputs._give_up(file, match, folders)
        return inputs

    def _give_up(self, file: Path, match: re.Match[str], folders: tuple[Path, ...]) -> None:
        if not self.unfollowed:
            line = match.string.count("\n", 0, match.start()) + 1
            self.unfollowed = f"{file.name}, line {line}"
        rest = match.string[match.start() : match.end() + 500].partition(";\n")[0]
        for word in re.findall(r"[^\s'\"`;|<>()=]+", rest):
            self.others += _existing(word, folders)


def digest_of_files(files: list[Path]) -> str:
    return digest_of(map(_hash, files))


def _hash(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _existing(name: str, folders: tuple[Path, ...]) -> list[Path]:
    paths = dict.fromkeys(Path(os.path.normpath(folder / name)) for folder in folders)
    return [path for path in paths if os.path.isfile(path)]


def _line_ends(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")

"""Changed code that a build leaves out, and the meson option that would compile it."""

import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase

from .lines import FileDiff

_DIRECTIVE = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif|else|endif)\b(.*)", re.DOTALL)
_MACRO = re.compile(r"(!?)\s*(?:defined\s*\(?\s*)?\b([A-Z_]\w+)")
_STATEMENT = re.compile(r"\s*(?!Assert|StaticAssert)(?:return\b.|\w+ ?\(|[\w.>-]+ = )")
_OPTION_OF_MACRO = {
    "HAVE_LIBZ": "zlib",
    "USE_OPENSSL": "ssl",
    "ENABLE_GSS": "gssapi",
    "USE_ASSERT_CHECKING": "cassert",
}
"""All others are named like their option, as USE_LZ4 and HAVE_LIBREADLINE are."""
_OPTION_OF_FILE = {
    "src/backend/jit/llvm/*": "llvm",
    "*openssl*": "ssl",
    "contrib/pgcrypto/*": "ssl",
    "contrib/sslinfo/*": "ssl",
    "*gssapi*": "gssapi",
    "contrib/sepgsql/*": "selinux",
    "contrib/xml2/*": "libxml",
    "*plperl*": "plperl",
    "*plpython*": "plpython",
    "src/pl/tcl/*": "pltcl",
}
IN_SERVER = ("src/backend/", "src/include/", "src/common/", "src/port/", "src/pl/", "contrib/")
_VALUES = {"feature": "enabled", "boolean": "true", "combo": "openssl"}


def not_compiled(
    file: str, diff: FileDiff, with_code: Collection[int], options_off: Mapping[str, str]
) -> dict[int, tuple[str, str]]:
    """For each such added line, what it needs, and that as `NAME=VALUE` if meson can give it.

    `options_off` has the type of each option that the build lacks.
    """
    if not file.startswith(IN_SERVER):
        return {}
    added = {n for n in diff.added if diff.new.code[n - 1].strip()[:1] not in ("", "#")}
    added -= {*with_code}
    for pattern, name in _OPTION_OF_FILE.items():
        if fnmatchcase(file, pattern) and name in options_off:
            return dict.fromkeys(added, (name, f"{name}={_VALUES[options_off[name]]}"))
    found: dict[int, tuple[str, str]] = {}
    for lines, condition, needed in _branches(diff.new.code):
        if not (own := [number for number in lines if number in added]):
            continue
        if any(number in with_code for number in lines):
            continue
        if names := [one for macro in needed if (one := _option(macro, options_off))]:
            cause = condition, f"{names[0]}={_VALUES[options_off[names[0]]]}"
        elif any(n in diff.new.functions and _STATEMENT.match(diff.new.code[n - 1]) for n in own):
            debugging = [macro for macro in needed if re.search("DEBUG|_STATS", macro)]
            cause = condition, f"c_args=-D{debugging[0]}" if debugging else ""
        else:
            continue
        # An outer branch ends later, and it is the first thing to put right.
        found |= {number: cause for number in own if cause[1] or number not in found}
    return found


def _option(macro: str, options: Collection[str]) -> str | None:
    bare = re.sub(r"^(USE|HAVE|ENABLE)_", "", macro)
    names = (_OPTION_OF_MACRO.get(macro), bare.lower(), bare.lower().removeprefix("lib"))
    return next((name for name in names if name in options), None) if bare != macro else None


def _branches(code: list[str]) -> Iterator[tuple[range, str, list[str]]]:
    """Each branch of the preprocessor: its lines, its condition, and the macros that it wants."""
    opened: list[tuple[int, str, bool]] = []
    for number, row in enumerate(code, 1):
        if not (directive := _DIRECTIVE.match(row)):
            continue
        word, condition = directive[1], directive[2].strip(" \t\\")
        negated = word == "ifndef"
        if word in ("elif", "else", "endif") and opened:
            start, tested, was_negated = opened.pop()
            macros = _MACRO.findall(tested)
            needed = [name for sign, name in macros if bool(sign) == was_negated]
            yield range(start, number), f"not {tested}" if was_negated else tested, needed
            if word == "else":
                condition, negated = tested, not was_negated
        if word != "endif":
            opened.append((number, condition, negated))

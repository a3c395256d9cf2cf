"""Changed code that a build leaves out, and the meson option that would compile it."""

import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase

from .lines import Code, FileDiff

_DIRECTIVE = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif|else|endif)\b(.*)", re.DOTALL)
_INCLUDE = re.compile(r'\s*#\s*include\s*"(.*)"')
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
Cause = tuple[str, str]
"""What a line needs, and that as `NAME=VALUE` if meson can give it."""


def not_compiled(
    diffs: Mapping[str, FileDiff], code: Code, options_off: Mapping[str, str]
) -> dict[str, dict[int, Cause]]:
    """By file and added line. `options_off` has the value that would turn each option on."""
    in_server = {file: diff for file, diff in diffs.items() if file.startswith(IN_SERVER)}
    found: dict[str, dict[int, Cause]] = {file: {} for file in diffs}
    whole_files = {
        pattern: (name, f"{name}={options_off[name]}")
        for pattern, name in _OPTION_OF_FILE.items()
        if name in options_off
    }
    for file, diff in in_server.items():
        found[file] = _in_branches(diff, code[file], options_off)
        rows = [row[1:] for row in diff.rows if row[0] != "-"]
        for number, cause in found[file].items():
            if included := _INCLUDE.match(rows[number - 1]):
                whole_files[f"*/{included[1]}"] = cause
    for file, diff in in_server.items():
        for pattern, cause in whole_files.items():
            # A header that is not new may be included elsewhere too.
            is_ours = pattern in _OPTION_OF_FILE or not any(diff.old.code)
            if fnmatchcase(file, pattern) and is_ours and not code[file]:
                found[file] = dict.fromkeys(diff.added, cause)
        is_code = {n for n in found[file] if diff.new.code[n - 1].strip()[:1] not in ("", "#")}
        found[file] = {number: cause for number, cause in found[file].items() if number in is_code}
    return found


def _in_branches(
    diff: FileDiff, with_code: Collection[int], options_off: Mapping[str, str]
) -> dict[int, Cause]:
    found: dict[int, Cause] = {}
    added, text = {*diff.added}, diff.new
    for lines, condition, needed in _branches(text.code):
        own = [number for number in lines if number in added]
        if not own or any(number in with_code for number in lines):
            continue
        if names := [one for macro in needed if (one := _option(macro, options_off))]:
            cause = condition, f"{names[0]}={options_off[names[0]]}"
        elif any(n in text.functions and _STATEMENT.match(text.code[n - 1]) for n in own):
            debugging = [macro for macro in needed if re.search("DEBUG|_STATS", macro)]
            cause = condition, f"c_args=-D{debugging[0]}" if debugging else ""
        else:
            continue
        # An outer branch ends later, and it is the first thing to put right.
        found |= {number: cause for number in own if cause[1] or number not in found}
    return found


def _option(macro: str, options: Collection[str]) -> str | None:
    def bare(name: str) -> str:
        return re.sub(r"^(use_|have_|enable_)?(lib)?|_h$", "", name.lower())

    wanted = _OPTION_OF_MACRO.get(macro, bare(macro))
    fitting = (name for name in options if bare(name) == wanted)
    return next(fitting, None) if macro.startswith(("USE_", "HAVE_", "ENABLE_")) else None


def _branches(code: list[str]) -> Iterator[tuple[range, str, list[str]]]:
    """Each branch of the preprocessor: its lines, its condition, and the macros that it wants."""
    opened: list[tuple[int, str, bool]] = []
    for number, row in enumerate(code, 1):
        if not (directive := _DIRECTIVE.match(row)):
            continue
        word, condition = directive[1], directive[2].strip(" \t\\")
        condition = re.sub(r"^defined\s*\((\w+)\)$", r"\1", condition)  # As #ifdef has it.
        negated = word == "ifndef"
        if word in ("elif", "else", "endif") and opened:
            start, tested, was_negated = opened.pop()
            macros = _MACRO.findall(tested)
            needed = [name for sign, name in macros if bool(sign) == was_negated]
            yield range(start, number), f"{tested} to be off" if was_negated else tested, needed
            if word == "else":
                condition, negated = tested, not was_negated
        if word != "endif":
            opened.append((number, condition, negated))

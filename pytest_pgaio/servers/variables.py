"""The variables of psql and pgbench scripts, such as `:width`. Their values are always text."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from ..system.errors import PgaioError

_NAME = r"[^\W\d]\w*"
_USE = rf"""(?<!:):(?:['"]|\{{\?)?(?P<used>{_NAME})"""
_EVENT = re.compile(
    rf"""
    --.* | ^[ \t]*/\*(?s:.*?)(?:\*/|\Z) | {_USE} | \\(?P<block>if|endif)\b
    | \\(?:set|setshell|getenv)[ \t]+(?P<set>{_NAME})(?=(?P<value>(?:\\\n|.)*))
    | \b(?i:AS)\s+"?(?P<column>{_NAME})(?=[^;\\]{{0,2000}}\\[ag]set[ \t]*$)
    """,
    re.VERBOSE | re.MULTILINE,
)


def checked(variables: Mapping[str, object]) -> dict[str, str]:
    if not isinstance(variables, Mapping):
        raise PgaioError(f"variables must be a dict of names and values, got {variables!r}")
    for name in variables:
        if not re.fullmatch(_NAME, str(name)):
            raise PgaioError(f"{name!r} is not a variable's name; expected letters, digits and _")
    return {name: str(value) for name, value in sorted(variables.items())}


def used_in(text: str) -> set[str]:
    """Every name that may be a variable. pgbench finds them within quotes too."""
    return set(re.findall(_USE, text))


def overruled(texts: Mapping[Path, str]) -> dict[str, str]:
    r"""The variables that a script sets before it uses them, outside any \if, and where."""
    places: dict[str, str] = {}
    used: set[str] = set()
    for path, text in texts.items():
        depth, line, position = 0, 1, 0
        for event in _EVENT.finditer(text):
            used |= {event["used"], *used_in(event["value"] or "")}
            depth += {"if": 1, "endif": -1}.get(event["block"], 0)
            if (name := event["set"] or event["column"]) and name not in used and not depth:
                line, position = line + text.count("\n", position, event.start()), event.start()
                places.setdefault(name, f"{path}, line {line}")
    return places


def check_effective(given: Collection[str], places: Mapping[str, str]) -> None:
    """`places` are those from `overruled`."""
    for name in given:
        if name in places:
            raise PgaioError(
                f"{places[name]}: the script sets {name} itself, so the value that you gave would "
                "have no effect; remove one of the two"
            )

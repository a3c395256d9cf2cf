"""The variables of psql and pgbench scripts, such as `:width`. Their values are always text."""

import re
from collections.abc import Mapping

from ..system.errors import PgaioError

_NAME = r"[^\W\d]\w*"
_USE = re.compile(rf"""(?<!:):(?:['"]|\{{\?)?({_NAME})""")
# What psql's lexer passes over, and then the three forms of a variable.
_TOKEN = re.compile(
    rf"""
    --[^\n]* | /\*.*?\*/ | ::
    | \b[eE]'(?:\\.|''|[^'\\])*' | '[^']*' | "[^"]*"
    | (?<![\w$])(?P<tag>\$(?:{_NAME})?\$).*?(?P=tag)
    | :(?P<quote>['"]?)(?P<name>{_NAME})(?P=quote)
    """,
    re.VERBOSE | re.DOTALL,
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
    return set(_USE.findall(text))


def interpolate(sql: str, variables: Mapping[str, str]) -> str:
    """As psql does: `:name` as it is, `:'name'` as a literal and `:"name"` as an identifier."""

    def replacement(token: re.Match[str]) -> str:
        if token["name"] not in variables:
            return token[0]
        value, quote = variables[token["name"]], token["quote"]
        if quote == "'" and "\\" in value:
            return " E'" + value.replace("\\", "\\\\").replace("'", "''") + "'"
        return quote + value.replace(quote, 2 * quote) + quote

    return _TOKEN.sub(replacement, sql)

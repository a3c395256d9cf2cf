"""What a C file's text says about its lines. It relies on PostgreSQL's layout of functions."""

import re
from bisect import bisect_left
from collections.abc import Sequence

_NOT_CODE = re.compile(r"/\*.*?\*/|//[^\n]*|\"(?:\\.|[^\"\\\n])*\"|'(?:\\.|[^'\\\n])*'", re.DOTALL)
_FUNCTION = re.compile(
    r"^(?:\w[\w *]*?[ *])?(\w+)\((?:[^;{}()]|\([^;{}()]*(?:\([^()]*\)[^;{}()]*)*\))*\)\s*\{"
    r"(?:.*\}$|(?s:.*?)^\})",
    re.MULTILINE,
)
_ERROR_REPORT = re.compile(
    r"\b(?:(?:ereport|elog)\s*\(\s*(?:\w+\()?(?:ERROR|FATAL|PANIC)\b|(?:ereturn|errsave)\s*\()"
)


def _blanked(found: re.Match[str]) -> str:
    return ("" if found[0][0] == "/" else "0") + "\n" * found[0].count("\n")


class SourceText:
    def __init__(self, lines: Sequence[str]) -> None:
        self._code = _NOT_CODE.sub(_blanked, "\n".join(lines))
        self.code = self._code.split("\n")
        """Its lines without comments, and with a 0 for each string."""
        self._line_ends = [found.start() for found in re.finditer("\n", self._code)]
        self.functions = {
            line: found[1]
            for found in _FUNCTION.finditer(self._code)
            for line in self._lines(*found.span())
        }
        """By the number of each line that lies within one."""
        self.error_lines = {
            line
            for found in _ERROR_REPORT.finditer(self._code)
            for line in self._lines(found.start(), self._end_of_call(found.start()))
        }

    def _lines(self, start: int, end: int) -> range:
        return range(bisect_left(self._line_ends, start) + 1, bisect_left(self._line_ends, end) + 2)

    def _end_of_call(self, start: int) -> int:
        return max(start, self._code.find(";", start))

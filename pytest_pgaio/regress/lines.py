"""Where in its file each statement that psql sent was written."""

import re
from bisect import bisect_right
from itertools import accumulate

NEAR = 2000
"""Characters ahead, in which a part of a statement is taken for it."""
START = 24


class Lines:
    """psql drops blank lines and fills in variables, and sends queries of its own."""

    def __init__(self, script: str) -> None:
        rows = [_squeezed(re.sub(r"^\s*--.*", "", row)) for row in script.split("\n")]
        self._text = "".join(rows)
        self._ends = list(accumulate(map(len, rows)))
        self._place = 0

    def next(self, statement: str) -> int:
        """Ask in the order of sending. What is not in the file gets the line that comes next."""
        text = _squeezed(re.sub(r"(?m)^\s*--.*", "", statement))
        limit = None if text.endswith(";") else self._place + NEAR + len(text)
        if (found := self._text.find(text, self._place, limit)) >= 0:
            self._place = found + len(text)
            return self._line(found)
        for length in () if "pg_catalog." in text else (START, START // 2, START // 4):
            if (found := self._text.find(text[:length], self._place, self._place + NEAR)) >= 0:
                # A short start may be that of a later statement, which must still be found.
                self._place = found + 1 if length == START else self._place
                return self._line(found)
        return self._line(self._place)

    def anywhere(self, statement: str) -> int:
        """The first line with a statement that may have been cut short, or else 0."""
        text = _squeezed(re.sub(r"(?m)^\s*--.*", "", statement))
        places = (self._text.find(part) for part in (text, text[:START]))
        return next((self._line(place) for place in places if place >= 0), 0)

    def _line(self, place: int) -> int:
        return min(bisect_right(self._ends, place) + 1, len(self._ends))


def _squeezed(text: str) -> str:
    return "".join(text.split())

"""The statements of a user's SQL file, timed as one."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..servers.base import Server
from ..servers.scripts import read_statements
from ..system.errors import PgaioError
from .base import Dataset
from .query import Query

# psql's commands that only choose how a result is shown.
_DISPLAY = re.compile(
    r"^[ \t]*\\(timing|x|a|t|pset|echo|set +(ON_ERROR_STOP|ECHO|QUIET|VERBOSITY))\b.*", re.MULTILINE
)


@dataclass(frozen=True)
class SqlFile(Query):
    @classmethod
    def read(cls, path: Path, data: Dataset, **fields: Any) -> Self:
        text = _DISPLAY.sub("", read_statements(path))
        if not re.sub(r"(?s)--[^\n]*|/\*.*?\*/|[;\s]", "", text):
            raise PgaioError(f"{path} holds no statement")
        if command := re.search(r"^[ \t]*(\\[a-z!]+)", text, re.MULTILINE):
            line = text.count("\n", 0, command.start()) + 1
            raise PgaioError(
                f"{path}, line {line}: {command[1]} is not SQL; give a pgbench script with "
                "--pgbench, and a psql script with --setup"
            )
        return cls(text, data, **fields)

    def min_bytes(self) -> float:
        return 0

    def execute(self, server: Server) -> list[tuple[Any, ...]]:
        cursor = server.session.execute(self.sql.encode())
        rows: list[tuple[Any, ...]] = []
        while True:
            if cursor.description:
                rows += cursor.fetchall()
            if not cursor.nextset():
                return rows

"""The statements of a user's SQL file, timed as one."""

import re
import select
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGconn, PGresult

from ..servers.base import Server
from ..servers.scripts import read_statements
from ..servers.statistics import Blocks
from ..servers.tables import noting_writes
from ..servers.variables import interpolate
from ..system.errors import BadFile, PgaioError
from .base import Dataset, Sample
from .query import Query

CHUNK_ROWS = 1000
# psql's commands that only choose how a result is shown.
_DISPLAY = re.compile(
    r"^[ \t]*\\(timing|x|a|t|pset|echo|set +(ON_ERROR_STOP|ECHO|QUIET|VERBOSITY))\b.*", re.MULTILINE
)


@dataclass(frozen=True)
class SqlFile(Query):
    _: KW_ONLY
    duration: int = 0
    """Repeat the statements for so many seconds. The cost is then their mean time."""

    @classmethod
    def read(
        cls, path: Path, data: Dataset, variables: Mapping[str, str] | None = None, **fields: Any
    ) -> Self:
        text = _DISPLAY.sub("", read_statements(path))
        if not re.sub(r"(?s)--[^\n]*|/\*.*?\*/|[;\s]", "", text):
            raise PgaioError(f"{path} holds no statement")
        if command := re.search(r"^[ \t]*(\\[a-z!]+)", text, re.MULTILINE):
            line = text.count("\n", 0, command.start()) + 1
            raise PgaioError(
                f"{path}, line {line}: {command[1]} is not SQL; give a pgbench script with "
                "--pgbench, a psql script with --setup, and a variable with -D"
            )
        return cls(interpolate(text, variables or {}), data, **fields)

    def min_bytes(self) -> float:
        return 0

    def seconds(self) -> float:
        return self.duration + super().seconds()

    def run(self, server: Server) -> Sample:
        sample = super().run(server)
        if not self.duration:
            return sample
        seconds, runs = sample.cost, 1
        with noting_writes(server):
            while seconds < self.duration:
                started = time.perf_counter()
                self.execute(server)
                seconds, runs = seconds + time.perf_counter() - started, runs + 1
        whole = {"cost": seconds / runs, "series": [runs / seconds], "interval": seconds}
        return sample.model_copy(update=whole)

    def _check_tables(self, before: dict[str, Blocks], after: dict[str, Blocks]) -> None:
        """Unlike a gate, a comparison need not be about I/O."""
        if after != before:
            super()._check_tables(before, after)

    def execute(self, server: Server) -> list[tuple[Any, ...]]:
        """Rows are never kept. One stands for all: their number and a checksum in any order."""
        count = checksum = 0
        loader = Transformer(server.session)
        for chunk in _chunks(server.session.pgconn, self.sql):
            count += chunk.ntuples
            if self.same_answer and chunk.ntuples:
                loader.set_pgresult(chunk)
                rows = loader.load_rows(0, chunk.ntuples, tuple)
                checksum += sum(zlib.crc32(repr(row).encode()) for row in rows)
        return [(count, checksum)]


def _chunks(connection: PGconn, sql: str) -> Iterator[PGresult]:
    """psycopg streams only a single statement, so this goes through libpq."""
    connection.send_query(sql.encode())
    connection.set_chunked_rows_mode(CHUNK_ROWS)
    while connection.flush():
        select.select([], [connection.socket], [])
    error = None
    while True:
        while connection.is_busy():
            select.select([connection.socket], [], [])
            connection.consume_input()
        if (result := connection.get_result()) is None:
            break
        if result.status in (ExecStatus.COPY_IN, ExecStatus.COPY_OUT):
            raise PgaioError("COPY cannot use STDIN or STDOUT here; name a file, such as /dev/null")
        if result.status == ExecStatus.FATAL_ERROR:
            error = error or result
        else:
            yield result
    if error:
        # Only an error of these classes is surely the file's, so that the log adds nothing.
        its_own = (error.error_field(DiagnosticField.SQLSTATE) or b"")[:2] in (b"22", b"23", b"42")
        raise (BadFile if its_own else PgaioError)(error.get_error_message())

"""The statements of a user's SQL file. psql says what they are, and we send and time them."""

import math
import re
import select
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult

from ..servers.base import Server
from ..servers.overheard import Heard
from ..servers.scripts import Script, read_statements
from ..servers.statistics import Blocks
from ..servers.tables import noting_writes
from ..servers.variables import check_effective
from ..system.errors import BadFile, PgaioError
from .base import Dataset, Sample
from .query import Query

CHUNK_ROWS = 1000
LONGEST_NAME = 100
MOST_PARTS = 30
"""A longer file has its time given for runs of statements."""
_BLANK = re.compile(r"(?:[\s;]|--[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_PGBENCHS = re.compile(r"^[ \t]*\\set[ \t]+\w+[^'\n]*\brandom\w*[ \t]*\(", re.MULTILINE)
_NO_ANSWER = (b"EXPLAIN", b"SHOW")


class Ran(NamedTuple):
    """What one statement did. Its rows are never kept, but summed up in any order."""

    seconds: float
    rows: int
    checksum: int


@dataclass(frozen=True)
class SqlFile(Query):
    _: KW_ONLY
    duration: int = 0
    """Repeat the statements for so many seconds. The cost is then their mean time."""
    variables: Mapping[str, str] = field(default_factory=dict)
    script: Script | None = None
    statements: tuple[str, ...] = ()
    """What psql sent in `play`. Without any, the text counts as one statement."""

    @classmethod
    def read(
        cls, path: Path, data: Dataset, variables: Mapping[str, str] | None = None, **fields: Any
    ) -> Self:
        text, script = read_statements(path), Script.at(path)
        if _BLANK.fullmatch(text):
            raise PgaioError(f"{path} holds no statement")
        if found := _PGBENCHS.search(text):
            line = text.count("\n", 0, found.start()) + 1
            raise PgaioError(f"{path}, line {line}: this \\set is pgbench's; give it to --pgbench")
        check_effective(variables or {}, script.overruled)
        return cls(text, data, variables=variables or {}, script=script, **fields)

    def play(self, server: Server) -> tuple[Heard, int]:
        """Have psql run it once. Returns what that sent, and about how many rows came."""
        assert self.script
        heard, rows = self.script.play(server, self.sql, self.variables)
        heard.statements = [text for text in heard.statements if not _BLANK.fullmatch(text)]
        if not heard.statements:
            raise BadFile(f"{self.script.path.name} holds no statement")
        return heard, rows

    def input_files(self) -> list[Path]:
        return [
            *super().input_files(),
            *(self.script.inputs(self.variables) if self.script else ()),
        ]

    def parameters(self) -> dict[str, Any]:
        bare = replace(self, script=None, statements=())
        included = self.script and len(self.script.files) > 1 and self.script.digest
        return Query.parameters(bare) | ({"files": included} if included else {})

    def min_bytes(self) -> float:
        return 0

    def seconds(self) -> float:
        return self.duration + super().seconds()

    def reset(self, server: Server) -> None:
        renew_session(server)
        super().reset(server)

    def run(self, server: Server) -> Sample:
        sample = super().run(server)
        if not self.duration:
            return sample
        seconds, runs, phases = sample.cost, 1, Counter(sample.phases)
        with noting_writes(server):
            while seconds < self.duration:
                if len(self.statements) > 1:
                    renew_session(server)
                started = time.perf_counter()
                ran = self.execute(server)
                seconds, runs = seconds + time.perf_counter() - started, runs + 1
                phases.update(self.phases(ran))
        whole = {"cost": seconds / runs, "series": [runs / seconds], "interval": seconds}
        means = {name: total / runs for name, total in phases.items()}
        return sample.model_copy(update={**whole, "phases": means})

    def _check_tables(self, before: dict[str, Blocks], after: dict[str, Blocks]) -> None:
        """Unlike a gate, a comparison need not be about I/O."""
        if after != before:
            super()._check_tables(before, after)

    def execute(self, server: Server) -> list[tuple[Any, ...]]:
        connection = server.session.pgconn
        ran = [self._send(connection, text) for text in self.statements or [self.sql]]
        if connection.transaction_status != TransactionStatus.IDLE:
            server.sql("ROLLBACK")  # As when psql ends.
        return list(ran)

    def answer(self, rows: list[tuple[Any, ...]]) -> str | None:
        return super().answer([tuple(ran[1:] for ran in rows if ran[1])])

    def answer_rows(self, server: Server) -> Iterator[str]:
        for number, text in enumerate(self.statements or [self.sql], 1):
            place = f" from statement {number}" if len(self.statements) > 1 else ""
            for chunk, following in pairwise(chunks(server.session.pgconn, text)):
                for row in rows_of(chunk) if is_answer(following) else ():
                    values = (
                        "NULL" if v is None else repr(v.decode(errors="replace")) for v in row
                    )
                    yield f"({', '.join(values)}){place}"

    def phases(self, rows: list[tuple[Any, ...]]) -> dict[str, float]:
        if len(rows) < 2:
            return {}
        size, phases = math.ceil(len(rows) / MOST_PARTS), {}
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            place = f"{start + 1}" + (f" to {start + len(part)}" if len(part) > 1 else "")
            phases[f"{place}. {beginning(self.statements[start])}"] = sum(
                seconds for seconds, *_ in part
            )
        return phases

    def _send(self, connection: PGconn, statement: str) -> Ran:
        started, rows, checksum = time.perf_counter(), 0, 0
        for chunk in chunks(connection, statement):
            rows += chunk.ntuples
            if self.same_answer:
                checksum += sum(zlib.crc32(repr(row).encode()) for row in rows_of(chunk))
            if not is_answer(chunk):
                rows = checksum = 0
        return Ran(time.perf_counter() - started, rows, checksum)


def beginning(statement: str) -> str:
    """Enough to know it by, on one line."""
    text = " ".join(_BLANK.sub("", statement, count=1)[:1000].split()).rstrip(" ;")
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 3]}..."


def renew_session(server: Server) -> None:
    """A file's SET, PREPARE or temporary table must not reach its next run."""
    server.sql("DISCARD ALL")


def is_answer(chunk: PGresult) -> bool:
    """Plans and settings differ by design. Only a statement's last chunk says what it was."""
    return chunk.command_status not in _NO_ANSWER


def rows_of(chunk: PGresult) -> Iterator[tuple[bytes | None, ...]]:
    columns = range(chunk.nfields)
    for row in range(chunk.ntuples):
        yield tuple(chunk.get_value(row, column) for column in columns)


def chunks(connection: PGconn, sql: str) -> Iterator[PGresult]:
    """psycopg streams only a statement that returns rows, so this goes through libpq."""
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
            raise BadFile("COPY cannot use STDIN or STDOUT here; name a file, such as /dev/null")
        if result.status == ExecStatus.FATAL_ERROR:
            error = error or result
        else:
            yield result
    if error:
        # Only an error of these classes is surely the file's, so that the log adds nothing.
        its_own = (error.error_field(DiagnosticField.SQLSTATE) or b"")[:2] in (b"22", b"23", b"42")
        raise (BadFile if its_own else PgaioError)(error.get_error_message())

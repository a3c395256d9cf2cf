"""One statement of a test file, as it ran natively on both builds, and playing it again."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..patch.changes import Place
from .relay import Listener, Reply, Request

LONGEST_SHOWN = 100
_PLANNED = re.compile(
    r"[\s(]*(SELECT|WITH|VALUES|TABLE|INSERT|UPDATE|DELETE|MERGE|EXECUTE)\b[^;]*;?\s*$",
    re.IGNORECASE,
)
_TRANSACTION = re.compile(
    r"\s*(BEGIN|START|COMMIT|END|ROLLBACK|ABORT|SAVEPOINT|RELEASE|PREPARE\s+TRANSACTION)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Statement:
    request: Request
    line: int
    hits: Mapping[Place, int]
    reply: Reply
    """That of the build under test."""
    other_reply: Reply | None = None
    """None if the reference never got so far."""
    seconds: float = 0
    """Of the reference's backend, on the CPU."""
    leaves_a_trace: bool = True
    parallel: bool = False
    new: bool = False
    """The builds do not answer it alike, or it runs the C code of a changed test."""

    @property
    def lines(self) -> range:
        return range(self.line, self.line + self.request.text.strip().count("\n") + 1)

    @property
    def shown(self) -> str:
        return shortened(self.request.text)

    @property
    def has_a_plan(self) -> bool:
        return bool(_PLANNED.match(self.request.text)) and not self.reply.failed

    @property
    def must_run(self) -> bool:
        """For the sake of later statements.

        What is new runs on neither build, so that both stay in one state. A statement that depends
        on it then gives another answer than it did here, and is not judged.
        """
        if _TRANSACTION.match(self.request.text):
            return True
        return self.leaves_a_trace and not self.new


class Replaying(Listener):
    """Plays a file again for some statements, and leaves out all that they do not need."""

    def __init__(self, statements: Sequence[Statement], wanted: Collection[Statement]) -> None:
        self._known = {statement.request: statement for statement in statements}
        self._wanted = set(wanted)
        self._left = set(wanted)

    def begin(self, statement: Statement) -> str | None:
        """Before each wanted statement. It may give SQL to send first."""
        return None

    def end(self, statement: Statement, reply: Reply) -> None:
        """After each."""

    def before(self, request: Request, backend: int) -> Reply | str | None:
        if not (statement := self._known.get(request)):
            return None
        if statement in self._wanted:
            return self.begin(statement)
        return None if statement.must_run else statement.reply

    def after(self, request: Request, reply: Reply, backend: int) -> None:
        if (statement := self._known.get(request)) and statement in self._wanted:
            self.end(statement, reply)
            self._left.discard(statement)

    @property
    def finished(self) -> bool:
        return not self._left


def shortened(sql: str) -> str:
    text = " ".join(re.sub(r"(?m)(^|\s)-- .*", "", sql).split())
    return text if len(text) <= LONGEST_SHOWN else f"{text[: LONGEST_SHOWN - 3]}..."

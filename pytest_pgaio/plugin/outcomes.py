"""Making a gate's test end as its record says."""

import pytest

from ..record.gate import Fault, GateRecord
from ..report import explain
from ..report.text import ANY_WIDTH, plain_lines, printable
from ..system.errors import PgaioError, Unavailable

INCONCLUSIVE = ("pgaio_verdict", "inconclusive")


class Accounts:
    """One cause fails many gates, and only the first of them gives the whole account."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def end_test(self, record: GateRecord) -> None:
        __tracebackhide__ = True
        if record.verdict in ("fail", "error"):
            first = self._first.setdefault(explain.cause(record), record.name)
            headline = f"{record.name}: {record.message}".partition("\n")[0]
            accept = plain_lines(explain.accept_lines([record]), ANY_WIDTH)
            brief = [headline, f"The cause is that of {first}.", *filter(None, accept)]
            brief.append(f"rerun: {record.rerun}")
            lines = explain.failure(record) if first == record.name else brief
            pytest.fail("\n".join(lines), pytrace=False)
        if record.verdict != "pass":
            pytest.skip(f"{record.name}: {record.verdict}: {record.message}")


def show_plainly(item: pytest.Item, report: pytest.TestReport, error: BaseException) -> None:
    """Our own errors are messages without a traceback, and a lack of something is a skip."""
    if isinstance(error, PgaioError):
        report.longrepr = str(error)
    if isinstance(error, Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] or 0, str(error))


def fault_of(
    report: pytest.TestReport, call: pytest.CallInfo[None], record: GateRecord | None
) -> Fault | None:
    """Why the test's own end must stand in for what was measured, if it must."""
    if call.excinfo and (not record or record.verdict == "pass"):
        text = str(call.excinfo.value) or call.excinfo.typename
        return Fault(kind="skipped" if report.skipped else "error", text=text)
    return None if record else Fault(kind="error", text="the test ended without calling its gate")


def follow(item: pytest.Item, report: pytest.TestReport, record: GateRecord) -> None:
    """A test cannot swallow its gate's verdict."""
    swallowed = report.passed and record.verdict != "pass"
    strictly = record.verdict == "fail" and not record.sides and report.skipped
    if swallowed or strictly:
        report.outcome = "failed"
        report.longrepr = printable(f"{record.name}: {record.message}")
    report.duration = max(report.duration, record.seconds)
    for properties in (item.user_properties, report.user_properties):
        properties.append(("pgaio_verdict", record.verdict))


def keep_as_text(report: pytest.TestReport, message: str) -> None:
    """pytest prints a label or an SQL error as it is, and a CI runner would obey it."""
    if printable(message) == message:
        return
    if isinstance(report.longrepr, tuple):
        path, line, reason = report.longrepr
        report.longrepr = (path, line, printable(reason))
    else:
        report.longrepr = printable(report.longreprtext)

"""When a run writes its record."""

import threading
from unittest.mock import Mock

from records import counters

from pytest_pgaio.options.table import Options
from pytest_pgaio.record.gate import GateRecord
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.run.context import Context
from pytest_pgaio.run.run import Run
from pytest_pgaio.run.scheduler import Scheduler, Standing
from pytest_pgaio.run.task import Label


def test_an_added_gate_is_saved_while_a_slow_one_is_still_counted(stock, tmp_path):
    saved = threading.Event()
    slow = Mock(label=Label("slow", "slow", "counter", exact=True), standing=Standing())

    def advance(_):
        slow.saw_the_record, slow.standing = saved.wait(60), None

    def watch():
        if run.path.exists():
            saved.set()

    slow.advance = advance
    context = Context(Options(bindir=stock.bindir), print)
    with context.stack:
        run = Run(context, "", [])
        run.path = tmp_path / "run.json"
        run.add(gate := GateRecord.model_validate(counters()))
        assert list(run.decided([slow], Scheduler(0, 0), watch)) == [slow]
        assert slow.saw_the_record
        assert [each.name for each in read_record(run.path).gates] == [gate.name]

        run.path.unlink()
        list(run.decided([], Scheduler(0, 0)))
        assert not run.path.exists(), "nothing was added since"

"""Each variant's instructions, to stand beside its time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ..kinds.instructions.counting import counter_of
from ..kinds.instructions.runs import SLOWDOWN, count_as_timed
from ..record.comparison import INSTRUCTIONS
from ..record.gate import Diagnosis
from ..servers.local_host import LocalHost
from ..system.errors import PgaioError
from ..system.process import Say
from .experiment import length
from .heat import Heat

AT_ONCE = 2
MOST_SECONDS = 90
"""For one workload, by an estimate from its samples."""


def count_instructions(host: LocalHost, heats: Sequence[Heat], say: Say) -> None:
    for heat in heats:
        if not (experiment := heat.experiment):
            continue
        sides = experiment.sides.values()
        seconds = SLOWDOWN / AT_ONCE * sum(min(map(length, side.samples)) for side in sides)
        if seconds > MOST_SECONDS:
            heat.notes.append(f"instructions were not counted, which would take {seconds:.0f} s")
            continue
        say(f"counting the instructions of {heat.task.name}; --no-instructions skips this")
        try:
            count = partial(count_as_timed, host, counter_of(host).valgrind())
            with ThreadPoolExecutor(AT_ONCE) as pool:
                tallies = list(pool.map(count, experiment.variants.values()))
        except PgaioError as error:
            heat.notes.append(f"instructions were not counted: {error}")
            continue
        for side, tally in zip(sides, tallies, strict=True):
            side.diagnosis = Diagnosis(counters={INSTRUCTIONS: tally.counts.instructions})

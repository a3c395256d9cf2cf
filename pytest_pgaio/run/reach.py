"""Which gates run changed code, as traps show it at native speed."""

import threading
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..patch.changes import Changes
from ..patch.traps import Traps
from ..probes.counter import Counter
from ..probes.warm import counted_launch, server_key
from ..servers.local import LocalServer
from ..system.errors import Unavailable
from ..workloads.paths import CODE_PATHS, Statement
from .case import GateCase
from .kinds import INSTRUCTIONS
from .task import FAULTS

REACHES, UNKNOWN, MISSES = range(3)
FEWEST_GATES = 10
"""Fewer are counted about as soon as the traps would have spoken."""


def traps_for(host: LocalHost, changes: Changes) -> Traps | None:
    """None where nothing has changed, or nothing can be trapped."""
    with suppress(Unavailable):
        if addresses := [one for starts in changes.addresses.values() for one in starts]:
            return Traps(host.resources.cache, host.resources.workspace, addresses)
    return None


@contextmanager
def changed_code_first(
    counter: Counter, cases: Sequence[GateCase], changes: Changes | None
) -> Iterator[None]:
    """Ranks the exact gates. Within the block, a thread improves on that while servers start."""
    counter.ranks.update(ranks(cases, {}))
    traps = traps_for(counter.host, changes) if changes and len(cases) >= FEWEST_GATES else None
    ended, found = threading.Event(), dict[str, bool]()

    def look(traps: Traps) -> None:
        # A fault here is the gates' own to find and to report.
        answers = reached(counter.host, traps, cases)
        with suppress(KeyboardInterrupt, *FAULTS), closing(answers):
            for name, reaches in answers:
                found[name] = reaches
                counter.ranks.update(ranks(cases, found))
                if ended.is_set():
                    break

    thread = threading.Thread(target=look, args=[traps], daemon=True)
    if traps:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        if traps:
            thread.join()


def ranks(cases: Sequence[GateCase], found: dict[str, bool]) -> dict[str, int]:
    """Instruction gates go before others, since they name the function."""
    paths = [case.plan.workload for case in cases if found.get(case.name)]
    reaching = {name for name, path in CODE_PATHS.items() if path in paths}

    def standing(case: GateCase) -> tuple[int, bool]:
        state = REACHES if reaching.intersection(case.plan.workload.code_paths()) else UNKNOWN
        if case.name in found:
            state = REACHES if found[case.name] else MISSES
        return state, case.plan.kind != INSTRUCTIONS.name

    return {case.name: rank for rank, case in enumerate(sorted(cases, key=standing))}


def reached(
    host: LocalHost, traps: Traps, cases: Sequence[GateCase]
) -> Generator[tuple[str, bool], None, None]:
    """For each instruction gate of a single statement, whether that runs changed code."""
    sharing: dict[str, list[Variant]] = defaultdict(list)
    for case in cases:
        if case.plan.kind == INSTRUCTIONS.name and isinstance(case.plan.workload, Statement):
            subject = replace(case.variants(timed=False)[0], env=traps.env)
            sharing[server_key(host, subject)].append(subject)
    for variants in sorted(sharing.values(), key=len, reverse=True):
        with host.spare_copy(variants[0]) as folder:
            launch = counted_launch(host, variants[0])
            server = LocalServer(host.resources.workspace, folder, launch)
            with closing(server), server.watched():
                server.start()
                for variant in variants:
                    variant.workload.reset(server)
                    traps.rearm(server.processes())
                    traps.take()
                    variant.workload.execute(server)
                    yield variant.gate, bool(traps.take())

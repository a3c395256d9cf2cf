"""Reading callgrind's files. The format is in valgrind's manual, under "Callgrind Format"."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from ...record.counts import Call, Counts
from ...system.errors import PgaioError

# System calls that wait, and reads of the clock, which are system calls only under valgrind.
_NO_WORK = re.compile(
    r"epoll_|futex|sem_wait|clock_gettime|gettimeofday|^GetCurrentTimestamp$|^time(_syscall)?$"
)
# A stripped program's static functions go by their address, which differs between builds. A newer
# C library makes many kinds of system call through one stub.
_NAMELESS = re.compile(r"^0x|syscall_cancel")
# A function's name, or costs, which are those of a call if the line before says so.
_LINE = re.compile(r"\n(?:(c?fn)=\((\d+)\) ?(.*)|(?:calls=(\d+).*\n)?[-+*\d]+ (\d+) ?(\d*))")
Ends = tuple[str, str]


@dataclass
class _Costs:
    """In one measure: of each function itself, and of each call with all that lies below it."""

    own: Counter[str] = field(default_factory=Counter)
    calls: Counter[Ends] = field(default_factory=Counter)


def read_counts(texts: Iterable[str], toolchain: str) -> Counts:
    """The sum of several files, such as those of a backend and of its I/O workers."""
    instructions, system_calls, times = _Costs(), _Costs(), Counter[Ends]()
    for text in texts:
        _add(text, instructions, system_calls, times)
    if not instructions.own.total():
        raise PgaioError("callgrind counted no instructions; the workload did not use the server")
    for costs in (instructions, system_calls):
        _charge_nameless_to_callers(costs)
    _drop_uncounted(system_calls, instructions)
    working = {
        name: made
        for name, made in system_calls.own.items()
        if made > 0 and instructions.own[name] and not _NO_WORK.search(name)
    }
    return Counts(
        toolchain=toolchain,
        instructions=instructions.own.total(),
        system_calls=sum(working.values()),
        functions=+instructions.own,
        system_calls_in=working,
        calls=[
            Call(*ends, times[ends], cost, system_calls.calls[ends])
            for ends, cost in instructions.calls.items()
            if cost
        ],
    )


def mend(text: str) -> str:
    """Correct a file that was written from within a signal handler.

    callgrind counts a handler apart, so the calls that the signal interrupted come out short by the
    file's whole total, and wrap around below zero. The summary at its top is off too.
    """
    totals = re.search(r"^totals: (.*)", text, re.MULTILINE)
    if not totals or not re.search(r"^events: Ir sysCount\b", text, re.MULTILINE):
        raise PgaioError("callgrind left a file that is cut short or has other events than asked")
    limits = [int(total) for total in totals[1].split()]

    def mended(call: re.Match[str]) -> str:
        signed = [(int(cost) + 2**63) % 2**64 - 2**63 for cost in (*call[2].split(), 0, 0, 0)]
        costs = [
            max(0, min(limit, cost + limit if signed[0] < 0 else cost))
            for cost, limit in zip(signed, limits, strict=False)
        ]
        return " ".join([call[1], *map(str, costs)])

    text = re.sub(r"\nsummary: .*", f"\nsummary: {totals[1]}", text, count=1)
    suspect = rf"(\ncalls=.*\n\S+)(.* \d{{{len(str(limits[0]))}}}.*)"
    return re.sub(suspect, mended, text)


@cache
def source_name(symbol: str) -> str:
    """Without what compilers and linkers append: `.isra.0`, `.cold`, `@@GLIBC_2.17`, `'2`."""
    return re.split(r"(?<=.)[.@']", symbol)[0].replace(" ", "_")


def _add(text: str, instructions: _Costs, system_calls: _Costs, times: Counter[Ends]) -> None:
    names: dict[str, str] = {}
    function = callee = ""
    for key, number, symbol, calls, executed, made in _LINE.findall(text):
        if key:
            if symbol:
                names[number] = source_name(symbol)
            if key == "fn":
                function = names[number]
            else:
                callee = names[number]
        elif not calls:
            instructions.own[function] += int(executed)
            if made:
                system_calls.own[function] += int(made)
        elif callee != function:
            times[function, callee] += int(calls)
            instructions.calls[function, callee] += int(executed)
            if made:
                system_calls.calls[function, callee] += int(made)


def _drop_uncounted(system_calls: _Costs, instructions: _Costs) -> None:
    """callgrind goes on counting system calls where it is told to count nothing.

    It even carries them over into a later file. The figures of the calls are free of both faults.
    """
    asked_for = Counter[str]()
    for (caller, callee), made in system_calls.calls.items():
        asked_for[callee] += made if instructions.calls[caller, callee] else 0
    for function, most in asked_for.items():
        system_calls.own[function] = min(system_calls.own[function], most)


def _charge_nameless_to_callers(costs: _Costs) -> None:
    callers: dict[str, set[str]] = defaultdict(set)
    callees: dict[str, set[str]] = defaultdict(set)
    for caller, callee in costs.calls:
        callers[callee].add(caller)
        callees[caller].add(callee)
    for name in sorted(name for name in {*costs.own, *callers} if _NAMELESS.search(name)):
        paid = {caller: costs.calls.pop((caller, name), 0) for caller in sorted(callers[name])}
        below = {callee: costs.calls.pop((name, callee), 0) for callee in sorted(callees[name])}
        own, total = costs.own.pop(name, 0), sum(paid.values())
        left = own
        for caller, cost in paid.items():
            if cost:
                costs.own[caller] += own * cost // total
                left -= own * cost // total
                for callee in below.keys() - {caller}:
                    costs.calls[caller, callee] += below[callee] * cost // total
                    callers[callee].add(caller)
                    callees[caller].add(callee)
        costs.own[max(paid, key=paid.__getitem__) if total else "(unnamed)"] += left

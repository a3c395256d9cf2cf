"""Reading callgrind's files. The format is in valgrind's manual, under "Callgrind Format"."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from ...system.errors import PgaioError

INSTRUCTIONS, ATOMICS, SYSTEM_CALLS = "Ir", "Ge", "sysCount"
"""callgrind's names for its events."""

HOOKS_FILE = "pgaio_hooks.c"
_HOOK, _HOOK_EVENT = "pgaio_hook_", "pgaio_hook_event_"

# A stripped program's static functions go by their address, which differs between builds. A newer
# C library makes many kinds of system call through one stub.
_NAMELESS = re.compile(r"^0x|syscall_cancel")
# A name, which is spelt out only at its first use; or costs, perhaps those of a call.
_LINE = re.compile(r"\n(?:(c?f[nlie])=\((\d+)\) ?(.*)|(?:calls=(\d+).*\n)?(\d+) (\d+) ?(.*))")
_NAMING = re.compile(r"\nc?f([nlie])=\((\d+)\) (.*)")
_NEXT_FILE = re.compile(r"\nf[lie]=")
Ends = tuple[str, str]
"""A caller and a callee."""


@dataclass
class Costs:
    """In one event: of each function itself, and of each call with all that lies below it."""

    own: Counter[str] = field(default_factory=Counter)
    calls: Counter[Ends] = field(default_factory=Counter)


@dataclass
class CallGraph:
    events: dict[str, Costs] = field(default_factory=lambda: defaultdict(Costs))
    times: Counter[Ends] = field(default_factory=Counter)
    hooked: dict[str, Counter[tuple[str, ...]]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    """How often each event of our hooks happened, by its chain of callers from the nearest up."""
    hooks_system_calls: Counter[str] = field(default_factory=Counter)
    """Those that our hooks made, which the calls of the function that they wrap include."""


@dataclass
class LineCost:
    """The instructions of one line of source."""

    own: int = 0
    calls: Counter[str] = field(default_factory=Counter)
    """By callee, with all that lies below it."""


def read_graph(texts: Iterable[str]) -> CallGraph:
    """The sum of several files, such as those of a backend and of its I/O workers."""
    graph = CallGraph()
    instructions = graph.events[INSTRUCTIONS]
    for text in texts:
        others = [graph.events[event] for event in _events(text)[1:]]
        for path, _, function, callee, times, executed, more in _entries(text):
            if path.endswith(HOOKS_FILE) and not _is_servers_call(function, callee):
                if function.startswith(_HOOK_EVENT) and not callee and executed and more:
                    event, *chain = map(source_name, function.removeprefix(_HOOK_EVENT).split("'"))
                    named = tuple(name for name in chain if not _NAMELESS.search(name))
                    graph.hooked[event][named or ("(unnamed)",)] += int(more.split()[0])
                elif callee:
                    graph.hooks_system_calls[function] += sum(map(int, more.split()[1:2]))
            elif not callee:
                instructions.own[function] += executed
                for costs, cost in zip(others, more.split(), strict=False) if more else ():
                    costs.own[function] += int(cost)
            elif callee != function:
                graph.times[function, callee] += times
                instructions.calls[function, callee] += executed
                for costs, cost in zip(others, more.split(), strict=False):
                    costs.calls[function, callee] += int(cost)
    for costs in graph.events.values():
        _charge_nameless_to_callers(costs)
    _pass_stubs(graph.times)
    return graph


def line_costs(texts: Iterable[str], files: Collection[str]) -> dict[tuple[str, int], LineCost]:
    """The lines that ran, in the source files whose path ends in one of `files`.

    The key holds that one of `files`. Inlined code counts for the line where it is written.
    """

    @cache
    def wanted(path: str) -> str:
        fitting = (name for name in files if f"/{path}".endswith(f"/{name}"))
        return max(fitting, key=len, default="")

    lines: dict[tuple[str, int], LineCost] = defaultdict(LineCost)
    names = {file.rpartition("/")[2] for file in files}
    for text in (text for text in texts if any(name in text for name in names)):
        for path, line, _, callee, _, executed, _ in _entries(_of_files(text, wanted)):
            if executed and (name := wanted(path)):
                if callee:
                    lines[name, line].calls[callee] += executed
                else:
                    lines[name, line].own += executed
    return dict(lines)


def inlined_costs(
    texts: Iterable[str], functions: Collection[str]
) -> dict[tuple[str, str, int], LineCost]:
    """The lines that ran within these functions, by function, the file's last name and line."""
    lines: dict[tuple[str, str, int], LineCost] = defaultdict(LineCost)
    for text in (text for text in texts if any(function in text for function in functions)):
        for path, line, function, callee, _, executed, _ in _entries(text):
            if executed and function in functions:
                cost = lines[function, path.rpartition("/")[2], line]
                cost.own += 0 if callee else executed
                cost.calls.update({callee: executed} if callee else {})
    return dict(lines)


def mend(text: str) -> str:
    """Correct a file that was written from within a signal handler.

    callgrind counts a handler apart, so the calls that the signal interrupted come out short by the
    file's whole total, and wrap around below zero. The summary at its top is off too.
    """
    totals = re.search(r"\ntotals: (.*)", text)
    if not totals or _events(text)[:1] != [INSTRUCTIONS]:
        raise PgaioError("callgrind left a file that is cut short or has other events than asked")
    limits = [int(total) for total in totals[1].split()]

    def mended(call: re.Match[str]) -> str:
        signed = [(int(cost) + 2**63) % 2**64 - 2**63 for cost in call[2].split()]
        costs = [
            max(0, min(limit, cost + limit if signed[0] < 0 else cost))
            for cost, limit in zip(signed + [0] * len(limits), limits, strict=False)
        ]
        return " ".join([call[1], *map(str, costs)])

    text = re.sub(r"\nsummary: .*", f"\nsummary: {totals[1]}", text, count=1)
    suspect = rf"(\ncalls=.*\n\S+)(.* \d{{{len(str(limits[0]))}}}.*)"
    return re.sub(suspect, mended, text)


@cache
def source_name(symbol: str) -> str:
    """Without what compilers and linkers append: `.isra.0`, `.cold`, `@@GLIBC_2.17`, `'2`."""
    return re.split(r"(?<=.)[.@']", symbol)[0].replace(" ", "_")


def _is_servers_call(hook: str, callee: str) -> bool:
    """Whether a hook's entry is a wrapper's call of its original, which keeps the graph whole."""
    ours = hook.startswith(_HOOK) or callee.startswith(_HOOK) or hook.endswith("*")
    return bool(callee) and not ours


def _events(text: str) -> list[str]:
    found = re.search(r"^events: (.*)", text, re.MULTILINE)
    return found[1].split() if found else []


def _entries(text: str) -> Iterator[tuple[str, int, str, str, int, int, str]]:
    """File, line and function; for a call, the callee and how often; instructions; other events."""
    functions: dict[str, str] = {}
    paths: dict[str, str] = {}
    path = function = callee = ""
    for key, number, name, times, line, executed, more in _LINE.findall(text):
        if not key:
            if times:
                yield path, int(line), function, callee, int(times), int(executed), more
            else:
                yield path, int(line), function, "", 0, int(executed), more
        elif key.endswith("n"):
            if name:
                functions[number] = name if name.startswith(_HOOK_EVENT) else source_name(name)
            if key == "fn":
                function = functions[number]
            else:
                callee = functions[number]
        else:
            if name:
                paths[number] = name
            if not key.startswith("c"):
                path = paths[number]


def _of_files(text: str, wanted: Callable[[str], str]) -> str:
    """All of its names, but the costs of only these source files. Reading the rest takes long."""
    names = list(_NAMING.finditer(text))
    numbers = {name[2] for name in names if name[1] != "n" and wanted(name[3])}
    parts = [name[0] for name in names]
    for start in re.finditer(rf"\nf[lie]=\(({'|'.join(numbers)})\)", text):
        end = _NEXT_FILE.search(text, start.end())
        parts.append(text[start.start() : end.start() if end else None])
    return "".join(parts)


def _pass_stubs(times: Counter[Ends]) -> None:
    """A call of a library goes through a nameless stub, which calls nothing else."""
    targets = {
        stub: callee for (stub, callee), _ in reversed(times.most_common()) if stub.startswith("0x")
    }
    for caller, callee in [ends for ends in times if not targets.keys().isdisjoint(ends)]:
        number = times.pop((caller, callee))
        if caller not in targets:
            times[caller, targets[callee]] += number


def _charge_nameless_to_callers(costs: Costs) -> None:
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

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
# A name's number; or a line's instructions, perhaps those of a call.
_LINE = re.compile(r"\n(?:(cfn|f[nlie])=\((\d+)\)|(calls=.*\n)?(\d+) (\d+))")
_HEADING = re.compile(r"\n(f[ln])=\((\d+)\)")
_CALL = re.compile(r"\ncfn=\((\d+)\).*\ncalls=(\d+).*\n\d+ (.*)")
_FIRST_COST = re.compile(r"\n\d+ (\d+)")
_FURTHER_COSTS = re.compile(r"\n\d++ \d++ (.*)")
_EXECUTED_ATOMICS = re.compile(r"\n\d+ [1-9]\d* (\d+)")
# A name is spelt out only at its first use.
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
    for text in texts:
        events = [graph.events[event] for event in _events(text)]
        names, paths = _names(text)
        path = ""
        parts = _HEADING.split(text)
        for key, number, block in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            if key == "fl":
                path = paths[number]
            elif path.endswith(HOOKS_FILE):
                _add_hook(graph, events, names[number], block, names)
            else:
                _add_function(graph, events, names[number], block, names)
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
        for path, line, _, callee, executed in _entries(_of_files(text, wanted)):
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
        for path, line, function, callee, executed in _entries(text):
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
    return not ours


def _events(text: str) -> list[str]:
    found = re.search(r"^events: (.*)", text, re.MULTILINE)
    return found[1].split() if found else []


def _names(text: str) -> tuple[dict[str, str], dict[str, str]]:
    """Those of functions and those of files, by their numbers."""
    functions, paths = {}, {}
    for key, number, name in _NAMING.findall(text):
        if key != "n":
            paths[number] = name
        else:
            functions[number] = name if name.startswith(_HOOK_EVENT) else source_name(name)
    return functions, paths


def _add_function(
    graph: CallGraph, events: list[Costs], function: str, block: str, names: dict[str, str]
) -> None:
    """Its own lines are most of a file, so they are summed without a loop of ours."""
    parts = _CALL.split(block)
    own = "".join(parts[::4])
    events[0].own[function] += sum(map(int, _FIRST_COST.findall(own)))
    for further in _FURTHER_COSTS.findall(own):
        for costs, cost in zip(events[1:], further.split(), strict=False):
            costs.own[function] += int(cost)
    for number, times, figures in zip(parts[1::4], parts[2::4], parts[3::4], strict=True):
        if names[number] != function:
            _add_call(graph, events, (function, names[number]), times, figures)


def _add_hook(
    graph: CallGraph, events: list[Costs], hook: str, block: str, names: dict[str, str]
) -> None:
    for number, times, figures in _CALL.findall(block):
        if not _is_servers_call(hook, names[number]):
            graph.hooks_system_calls[hook] += sum(map(int, figures.split()[2:3]))
        elif names[number] != hook:
            _add_call(graph, events, (hook, names[number]), times, figures)
    if hook.startswith(_HOOK_EVENT):
        event, *chain = map(source_name, hook.removeprefix(_HOOK_EVENT).split("'"))
        named = tuple(name for name in chain if not _NAMELESS.search(name)) or ("(unnamed)",)
        for atomics in _EXECUTED_ATOMICS.findall(_CALL.sub("", block)):
            graph.hooked[event][named] += int(atomics)


def _add_call(graph: CallGraph, events: list[Costs], ends: Ends, times: str, figures: str) -> None:
    graph.times[ends] += int(times)
    for costs, cost in zip(events, figures.split(), strict=False):
        costs.calls[ends] += int(cost)


def _entries(text: str) -> Iterator[tuple[str, int, str, str, int]]:
    """File, line and function; the callee, if it is a call; instructions."""
    functions, paths = _names(text)
    path = function = callee = ""
    for key, number, is_call, line, executed in _LINE.findall(text):
        if not key:
            yield path, int(line), function, callee if is_call else "", int(executed)
        elif key == "fn":
            function = functions[number]
        elif key == "cfn":
            callee = functions[number]
        else:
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

"""Which functions and variables of a program differ from another build's.

They are the same if they differ only in where things lie, and in the numbers of lines.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

from ..builds.build import digest_of
from ..probes.callgrind.reader import source_name
from ..system.cache import Cache
from ..system.files import Model
from .listings import ARM, MARK, X86, Listing, Reference, listings
from .programs import Program, Symbol
from .suspects import Scan, suspects
from .targets import Image, Targets, name_of

_PADDING = re.compile(r"\n(?:nop|xchg   %ax,%ax|cs nop|data16|int3).*")
_INCIDENTAL = re.compile(
    _PADDING.pattern
    + r"|\n(?:\t\.\.\.|add    %al,\(%rax\)|\.byte|udf|\.inst).*"  # Zeros after the function.
    + r"|\.(?:\d+|localalias|lto_priv)(?=[>.+@])|(?<=\.cold)\+0x\w+|\s+//.*"
)
_CONSTANT = re.compile(r"((?:mov[lq]?|push)\s+(?:[wx]\d+, )?[$#])(0x\w{1,5})\b(.*)")
_BRANCH = re.compile(r"(?:call|jmp|ret|b|bl|br|blr)\b")
_TAKES_LINE = re.compile(r"<(?:errfinish|errsave_finish|ExceptionalCondition|s_lock)\b")
_SECOND_ARGUMENT = re.compile(r".*,%e(?:si|dx)$|mov\tw[12],")
_ON_STACK = re.compile(r"mov[lq] .*\(%r[sb]p\)|mov\t[wx]\d+, #0x\w{2,}")
"""How a wait for a spinlock keeps its line."""
_OFFSET = re.compile(r"(add\t\w+, (x\d+)), #(\w+)|((?:ld|st)\w+\t[^[]+\[(x\d+))(?:, #(\d+))?\]")
_BRANCH_OFFSET = re.compile(r"<([^>+]+)\+(0x\w+)>")
_PAGE = 4096
WORTH_KEEPING = 2_000_000
"""The size of a program whose difference takes long enough to be cached."""


class Difference(Model):
    """Functions go by their addresses in the new program."""

    functions: list[int] = []
    """With other code, apart from what only reports errors."""
    readers: list[int] = []
    """Those that refer to changed data."""
    data: list[str] = []
    otherwise: bool = False
    """Whether code that only reports errors differs, or the amount of code does."""
    files: dict[int, str] = {}
    """Of those functions and readers that name their own source file."""
    branches: dict[int, list[int]] = {}
    """Where the branches within each changed function lead."""


def difference(cache: Cache, old: Program, new: Program) -> Difference:
    def make(entry: Path) -> None:
        (entry / "difference.json").write_text(_difference(old, new).model_dump_json())

    if len(new.data) < WORTH_KEEPING:
        return _difference(old, new)
    ourselves = sorted(Path(__file__).parent.glob("*.py"))
    entry = cache.get("counts", f"difference-{digest_of([old.path, new.path, *ourselves])}", make)
    return Difference.model_validate_json((entry / "difference.json").read_bytes())


def _difference(old: Program, new: Program) -> Difference:
    if new.machine == X86 and not (old.is_fixed or new.is_fixed):
        scans = Scan(old), Scan(new)
        targets = Targets(*(Image(scan.program, scan.targets.tolist()) for scan in scans))
        data = _changed_data(targets)
        before, after = _listed(old, new, suspects(*scans, targets, data))
    else:
        before, after = _listed(old, new, None)
        targets = Targets(_image(old, before), _image(new, after))
        data = _changed_data(targets)
    namesakes = defaultdict(list)
    for listing in before:
        namesakes[name_of(listing.symbol)].append(listing)
    changed = [
        listing
        for listing in after
        if not any(_same_code(targets, was, listing) for was in namesakes[name_of(listing.symbol)])
    ]
    working = [listing for listing in changed if not listing.symbol.for_errors]
    readers = _readers(targets.new, after, data)
    return Difference(
        functions=[listing.symbol.address for listing in working],
        readers=[listing.symbol.address for listing in readers],
        data=sorted({name_of(symbol) for symbol in data}),
        otherwise=len(working) < len(changed)
        or old.bounds_of(".text")[1] != new.bounds_of(".text")[1],
        files=_own_files(targets.new, after, [*working, *readers]),
        branches={listing.symbol.address: _branches(listing) for listing in working},
    )


def _listed(old: Program, new: Program, names: set[str] | None) -> Iterable[list[Listing]]:
    def of(program: Program) -> list[Listing]:
        wanted = [s for s in program.functions if names is None or source_name(s.name) in names]
        return listings(program, wanted)

    with ThreadPoolExecutor() as pool:
        return pool.map(of, (old, new))


def _image(program: Program, functions: Sequence[Listing]) -> Image:
    is_page = program.machine == ARM
    references = (reference for listing in functions for reference in listing.references)
    return Image(program, (address for address, certain in references if certain or not is_page))


def _same_code(targets: Targets, old: Listing, new: Listing) -> bool:
    if len(old.references) != len(new.references):
        return False
    on_arm = targets.new.program.machine == ARM
    for before, after in zip(old.references, new.references, strict=True):
        if before.certain and after.certain:
            if not targets.same(before.address, after.address):
                return False
        elif not on_arm and not targets.same_number_or_target(before.address, after.address):
            return False
    if old.text == new.text:
        return True
    texts = [_INCIDENTAL.sub("", listing.text) for listing in (old, new)]
    if _padded_at(old) != _padded_at(new):  # Then its branches have other distances.
        texts = [_BRANCH_OFFSET.sub(r"<\1>", text) for text in texts]
    ones, others = (text.split("\n") for text in texts)
    return len(ones) == len(others) and all(
        one == other
        or (on_arm and _is_moved_offset(targets, old, new, one, other))
        or _is_moved_line(targets.new, new, others, number, one)
        for number, (one, other) in enumerate(zip(ones, others, strict=True))
    )


def _padded_at(listing: Listing) -> list[int]:
    return [listing.text.count("\n", 0, nop.start()) for nop in _PADDING.finditer(listing.text)]


def _is_moved_offset(targets: Targets, old: Listing, new: Listing, one: str, other: str) -> bool:
    """On aarch64 any later instruction may add to a page, or to the start of a file's variables."""
    if "<e843419" in one + other:  # The linker moves some loads away, for a fault in a processor.
        return True
    before, after = _OFFSET.fullmatch(one), _OFFSET.fullmatch(other)
    if not (before and after) or (before[1], before[4]) != (after[1], after[4]):
        return False
    register = after[2] or after[5]
    if f"adrp\t{register}," not in new.text and f"add\t{register}," not in new.text:
        return False
    first, second = (int(found[3] or found[6] or "0", 0) for found in (before, after))
    for (theirs, _), (ours, _) in zip(old.references, new.references, strict=True):
        bases = (theirs - theirs % _PAGE, ours - ours % _PAGE), (theirs, ours)
        if any(targets.same(was + first, now + second) for was, now in bases):
            return True
    return False


def _is_moved_line(image: Image, listing: Listing, rows: Sequence[str], at: int, was: str) -> bool:
    """Whether a constant that differs is passed along with a `__FILE__` or a `__func__`."""
    before, after = _CONSTANT.fullmatch(was), _CONSTANT.fullmatch(rows[at])
    if not (before and after) or (before[1], before[3]) != (after[1], after[3]):
        return False
    first = next((n + 1 for n in range(at, 0, -1) if _BRANCH.match(rows[n])), 0)
    last = next((n for n in range(at, len(rows)) if _BRANCH.match(rows[n])), len(rows) - 1)
    if _TAKES_LINE.search(rows[last]):
        return True
    if "<perform_spin_delay" in listing.text and _ON_STACK.fullmatch(rows[at]):
        return 0 < abs(int(before[2], 16) - int(after[2], 16)) < int(after[2], 16) / 2
    marks = [0, *accumulate(row.count(MARK) for row in rows)]
    near = listing.references[marks[max(first, at - 8)] : marks[min(last, at + 8)]]
    if _has_location(image, near):
        return True
    # Several reports can share their last call.
    leaves = rows[last].startswith(("jmp", "b ")) and _SECOND_ARGUMENT.match(rows[at])
    return bool((leaves or "<err" in rows[first - 1]) and _TAKES_LINE.search(listing.text))


def _has_location(image: Image, references: Iterable[Reference]) -> bool:
    return any(image.is_location(address) for address, _ in references)


def _changed_data(targets: Targets) -> list[Symbol]:
    """A new variable is not among it, since only changed code or data can refer to that."""
    namesakes = defaultdict(list)
    for symbol in _variables(targets.old.program):
        namesakes[symbol.file, name_of(symbol)].append(symbol)

    def same(old: Symbol, new: Symbol) -> bool:
        return old.size == new.size and targets.same_content(old.address, new.address, new.size)

    return [
        symbol
        for symbol in _variables(targets.new.program)
        if (earlier := namesakes.get((symbol.file, name_of(symbol))))
        and not any(same(old, symbol) for old in earlier)
    ]


def _variables(program: Program) -> list[Symbol]:
    return [
        symbol
        for symbol in program.symbols
        if not symbol.is_code and name_of(symbol) and not symbol.name.startswith(("_", "Pg_magic"))
    ]


def _readers(image: Image, functions: Sequence[Listing], data: list[Symbol]) -> list[Listing]:
    inside = {at for start, end in image.ways_to(data) for at in range(start, end)}
    return [
        listing
        for listing in functions
        if not listing.symbol.for_errors and any(at in inside for at, _ in listing.references)
    ]


def _own_files(image: Image, every: Sequence[Listing], wanted: Sequence[Listing]) -> dict[int, str]:
    cold = {source_name(part.symbol.name): part for part in every if part.symbol.for_errors}
    found = {}
    for listing in wanted:
        parts = (listing, cold.get(source_name(listing.symbol.name), listing))
        files = {image.source_file(at) or "" for part in parts for at, _ in part.references}
        if len(own := [file for file in files if file.endswith(".c")]) == 1:
            found[listing.symbol.address] = own[0]
    return found


def _branches(listing: Listing) -> list[int]:
    symbol, leading = listing.symbol, _BRANCH_OFFSET.findall(listing.text)
    return sorted({symbol.address + int(at, 16) for name, at in leading if name == symbol.name})

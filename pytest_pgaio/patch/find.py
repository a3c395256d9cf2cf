"""Finding a patch's changes: the functions and data that differ, and with source their lines."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..builds.build import UNUSED, Build
from ..probes.callgrind.reader import source_name
from ..record.build import BuildInfo
from ..record.patch import NotCompiled
from ..system.cache import Cache
from ..system.errors import PgaioError
from .changes import Address, Changes, Inlined, Place
from .files import origins
from .lines import Code, FileDiff, add_code, marked
from .listings import ARM, X86
from .machine_code import Difference, difference
from .not_compiled import IN_SERVER, not_compiled
from .programs import Program, Symbol
from .storage import is_storage

MOST_FILES = 300
"""A larger diff is no patch, and would take long to read."""
MOST_CHANGED = 1 / 3
"""The share of the server's functions beyond which a compiler, not a patch, is the cause."""


class ChangedProgram:
    def __init__(self, cache: Cache, new: Program, old: Program | None) -> None:
        self.new, self.old = new, old
        self.is_compared = new.machine in (X86, ARM)
        if not old:
            found = Difference(functions=[s.address for s in new.functions if not s.for_errors])
        else:
            found = difference(cache, old, new) if self.is_compared else Difference(otherwise=True)
        self.difference = found
        wanted = {*found.functions, *found.readers}
        symbols = [symbol for symbol in new.functions if symbol.address in wanted]
        self.origins = origins(new, symbols, found.files)
        """Of the functions that differ, or that refer to changed data."""

    def address(self, symbol: Symbol) -> Address:
        return self.new.path.name, symbol.address


def find_changes(cache: Cache, subject: Build, reference: Build) -> Changes:
    if subject.info.major != reference.info.major:
        return Changes("functions", unknown="the builds are of different major versions")
    try:
        return _find(cache, subject, reference)
    except PgaioError as error:
        cause = " ".join(str(error).split())[:300]
        unreadable = not _are_releases(subject.info, reference.info)
        return Changes("functions", unknown=cause, unreadable=unreadable)


def _find(cache: Cache, subject: Build, reference: Build) -> Changes:
    if subject.info.digest == reference.info.digest and not subject.tree:
        return Changes("functions", complete=True, same_code=True)
    if subject.info.options != reference.info.options:
        raise PgaioError("the builds have different options")
    before, after = _programs(reference), _programs(subject)
    pairs = [
        (Program(cache, path), Program(cache, before[name]) if name in before else None)
        for name, path in after.items()
        if name not in before or not filecmp.cmp(path, before[name], shallow=False)
    ]
    if any(program and program.stripped for pair in pairs for program in pair):
        raise PgaioError("a build is stripped of its symbols")
    programs = [ChangedProgram(cache, *pair) for pair in pairs]
    diffs = _source_diffs(reference, subject)
    if diffs is None and not all(program.is_compared for program in programs):
        return Changes("functions", unknown="machine code is compared on x86-64 and aarch64 only")
    if not (subject.tree and reference.tree):
        _check_same_compiler(programs)
    files = [*(before.keys() - after.keys()), *_differing_files(reference, subject)]
    return changes_in(programs, diffs or {}, subject.options_off, files)


def changes_in(
    programs: Sequence[ChangedProgram],
    diffs: Mapping[str, FileDiff],
    options_off: Mapping[str, str],
    files: Sequence[str] = (),
) -> Changes:
    """`files` are the installed ones that differ, other than these programs."""
    code, code_before = _code(programs, diffs)
    lines = _changed_lines(diffs, code, code_before, options_off)
    holders = {at for p in lines.places for at in code[p.file][p.line].holders}
    redefines = any(diff.redefines for diff in diffs.values())
    # Code for errors may lie within its function. That is all, unless a macro has changed too.
    reporting = {
        holder
        for file, diff in diffs.items()
        for number in diff.new.error_lines & {*diff.added} & code[file].keys()
        for holder in code[file][number].holders
        if not redefines
    }
    entries, unplaced = defaultdict(list), False
    neighbours: dict[Place, tuple[str, ...]] = {}
    for program in programs:
        for symbol, origin in program.origins.items():
            address, reads = program.address(symbol), symbol.address in program.difference.readers
            if reads or (address not in holders and address not in reporting):
                place = Place(origin.file, source_name(symbol.name))
                entries[place].append(address)
                neighbours |= {place: origin.neighbours} if origin.neighbours else {}
            else:
                unplaced |= redefines or address not in holders
    data = sorted({*files, *(name for p in programs for name in p.difference.data)})
    differs = any(program.origins or program.difference.otherwise for program in programs)
    return replace(
        lines,
        unit="lines" if lines.places or (diffs and not entries) else "functions",
        places=lines.places | entries.keys(),
        addresses={**lines.addresses, **{place: tuple(at) for place, at in entries.items()}},
        neighbours=neighbours,
        functions={source_name(s.name): at.file for p in programs for s, at in p.origins.items()},
        data=data,
        complete=not (data or unplaced) and all(program.is_compared for program in programs),
        same_code=not (data or differs),
    )


def _code(programs: Sequence[ChangedProgram], diffs: Mapping[str, FileDiff]) -> tuple[Code, Code]:
    """Of the functions that a changed line may be compiled into, in the new build and the old."""
    after: Code = {file: {} for file in diffs}
    before: Code = {file: {} for file in diffs}
    edited = {file for file, diff in diffs.items() if diff.functions}
    # A header's functions, or those of a file that another includes, may be inlined anywhere.
    units = {unit for program in programs for unit in program.new.units}
    is_included = any(Path(file).name not in units for file in edited if file.startswith(IN_SERVER))
    for program in programs if edited else ():
        names = {name for diff in diffs.values() for name in diff.functions}
        names |= {
            source_name(symbol.name)
            for symbol, origin in program.origins.items()
            if is_included or origin.file in edited
        }
        branches = {at for places in program.difference.branches.values() for at in places}
        add_code(after, program.new, _named(program.new, names), branches)
        if program.old and any(diff.removed for diff in diffs.values()):
            add_code(before, program.old, _named(program.old, names))
    return after, before


def _named(program: Program, names: set[str]) -> list[Symbol]:
    return [symbol for symbol in program.functions if source_name(symbol.name) in names]


def _changed_lines(
    diffs: Mapping[str, FileDiff], code: Code, code_before: Code, options_off: Mapping[str, str]
) -> Changes:
    addresses, inlined, shown, left_out = {}, {}, {}, []
    uses = Counter[Inlined](
        one for lines in code.values() for line in lines.values() for one in line.inlined
    )
    for file, causes in not_compiled(diffs, code, options_off).items():
        diff = diffs[file]
        left_out += [
            NotCompiled(file=file, lines=n, needs=needs, option=option, storage=is_storage(file))
            for (needs, option), n in Counter(causes.values()).items()
        ]
        shown[file] = marked(diff, code[file], code_before[file], causes)
        for number in (row.number for row in shown[file] if row.state == "not run" and row.number):
            place, line = (
                Place(file, diff.new.functions.get(number, ""), number),
                code[file][number],
            )
            addresses[place] = tuple(line.starts)
            if not line.has_own:  # What its function has inlined only here says the most.
                fewest = min(uses[one] for one in line.inlined)
                inlined[place] = frozenset(one for one in line.inlined if uses[one] == fewest)
    places = frozenset(addresses)
    return Changes(
        "lines", places, shown, addresses=addresses, inlined=inlined, not_compiled=left_out
    )


def _source_diffs(old: Build, new: Build) -> dict[str, FileDiff] | None:
    """None unless both were compiled here, from trees that are not far apart."""
    if not (old.tree and new.tree):
        return None
    changed = new.tree.files_changed_since(old.tree)
    files = [file for file in changed if file.endswith((".c", ".h", ".y", ".l"))]
    if len(files) > MOST_FILES:
        return None
    diffs = ((file, new.tree.whole_diff(old.tree, file)) for file in files)
    return {file: FileDiff(rows) for file, rows in diffs if rows}


def _check_same_compiler(programs: Sequence[ChangedProgram]) -> None:
    for program in (program for program in programs if program.new.path.name == "postgres"):
        changed = len(program.difference.functions)
        every = sum(not symbol.for_errors for symbol in program.new.functions)
        if changed > MOST_CHANGED * every:
            raise PgaioError(
                f"{changed:,} of {every:,} functions differ, as when two builds come from "
                "different compilers"
            )


def _are_releases(one: BuildInfo, other: BuildInfo) -> bool:
    """Packages are often stripped, and there is no patch between them."""
    numbered = all(
        build.origin != "source" and re.fullmatch(r"\d+\.\d+", build.version)
        for build in (one, other)
    )
    return numbered and one.version != other.version


def _programs(build: Build) -> dict[str, Path]:
    paths = [build.bindir / "postgres", *sorted(Path(build.paths["PKGLIBDIR"]).glob("*.so"))]
    # The folder of the modules may hold other people's libraries too.
    return {path.name: path for path in paths if not re.match("lib(?!pqwalreceiver)", path.name)}


def _differing_files(old: Build, new: Build) -> list[str]:
    """In share/: the catalogs' first contents, and the SQL of initdb and of extensions."""
    tops = [Path(build.paths["SHAREDIR"]) for build in (old, new)]
    found = (path.relative_to(top) for top in tops for path in top.rglob("*") if path.is_file())
    names = {
        str(path) for path in found if not UNUSED("", [*path.parts]) and path.suffix != ".sample"
    }
    _, differing, one_sided = filecmp.cmpfiles(tops[0], tops[1], names, shallow=False)
    return [Path(name).name for name in (*differing, *one_sided)]

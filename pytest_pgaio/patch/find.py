"""Finding a patch's changes: by lines where there is source, and otherwise by functions."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..builds.build import Build
from ..system.cache import Cache
from ..system.errors import PgaioError
from .changes import Address, Changes, Place
from .lines import changed_lines
from .programs import Program, differing_programs

MOST_FILES = 300
"""A larger diff is no patch, and would take long to read."""
MOST_CHANGED = 1 / 3
"""The share of the server's functions beyond which a compiler, not a patch, is the cause."""


def find_changes(cache: Cache, subject: Build, reference: Build) -> Changes:
    if subject.info.major != reference.info.major:
        return _unknown("the builds are of different major versions")
    if subject.info.options != reference.info.options:
        return _unknown("the builds have different options")
    try:
        programs = differing_programs(cache, subject, reference)
        if any(program and program.stripped for pair in programs for program in pair):
            return _unknown("a build is stripped of its symbols")
        diffs = _source_diffs(reference, subject)
        if diffs is None:
            return changed_functions(programs)
        lines = changed_lines(diffs, programs)
        if lines.places:
            return lines
        # A changed macro or structure has no code of its own.
        functions = changed_functions(programs)
        return replace(functions, diff=lines.diff) if functions.places else lines
    except PgaioError as error:
        return _unknown(" ".join(str(error).split())[:300])


def changed_functions(programs: Sequence[tuple[Program, Program | None]]) -> Changes:
    """The functions whose machine code differs, apart from their code for errors."""
    addresses: dict[Place, tuple[Address, ...]] = {}
    with ThreadPoolExecutor() as pool:
        for new, old in programs:
            before = pool.submit(old.machine_code if old else dict)
            after = new.machine_code()
            changed = {name for name, code in after.items() if before.result().get(name) != code}
            if new.path.name == "postgres" and len(changed) > MOST_CHANGED * len(after):
                return _unknown(
                    f"{len(changed):,} of {len(after):,} functions differ, as when two builds "
                    "come from different compilers"
                )
            if changed:
                entries = new.entries(changed)
                for name, file in new.files_of(changed).items():
                    addresses[Place(file, name)] = tuple((new.path.name, a) for a in entries[name])
    return Changes("functions", frozenset(addresses), addresses=addresses)


def _source_diffs(old: Build, new: Build) -> dict[str, list[str]] | None:
    """None unless both were compiled here, from trees that are not far apart."""
    if not (old.tree and new.tree):
        return None
    changed = new.tree.files_changed_since(old.tree)
    files = [file for file in changed if file.endswith((".c", ".h", ".y", ".l"))]
    if len(files) > MOST_FILES:
        return None
    return {file: rows for file in files if (rows := new.tree.whole_diff(old.tree, file))}


def _unknown(cause: str) -> Changes:
    return Changes("functions", unknown=cause)

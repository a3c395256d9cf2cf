"""The server here is a small C program, laid out as PostgreSQL is, and run under callgrind."""

import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import git

from pytest_pgaio.builds.conda import tool
from pytest_pgaio.builds.meson import options_off
from pytest_pgaio.patch.changes import Place
from pytest_pgaio.patch.coverage import Coverage, most_added
from pytest_pgaio.patch.find import ChangedProgram, changes_in, find_changes
from pytest_pgaio.patch.lines import FileDiff
from pytest_pgaio.patch.programs import Program
from pytest_pgaio.patch.source_text import SourceText
from pytest_pgaio.patch.storage import is_storage
from pytest_pgaio.probes.callgrind.events import Instructions, Recording
from pytest_pgaio.probes.callgrind.reader import LineCost, read_graph
from pytest_pgaio.record.counts import Counts
from pytest_pgaio.report.patch import not_compiled, patch_sentence, patch_steps

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

FILE = "src/backend/storage/smgr/md.c"
OLD = Path(__file__).with_name("md.c").read_text()


COMPILERS = {
    "gcc": ["gcc"],
    "clang": ["clang"],
    "fixed": ["gcc", "-fno-pie", "-no-pie"],
    "module": ["gcc", "-fPIC", "-shared"],
    "aarch64": ["aarch64-linux-gnu-gcc"],
}
EVERY_COMPILER = pytest.mark.parametrize("compiler", COMPILERS)


@pytest.fixture
def compiler():
    return "gcc"


@pytest.fixture
def patched(tmp_path, cache, compiler, monkeypatch):
    """Compiles the program before and after some replacements."""
    command = COMPILERS[compiler]
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    if compiler == "aarch64":  # These are the usual ones on such a machine.
        for name in ("objdump", "addr2line"):
            (tmp_path / name).symlink_to(shutil.which(f"aarch64-linux-gnu-{name}"))
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def compile_program(name, text, flags):
        (tmp_path / FILE).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / FILE).write_text(text)
        (tmp_path / name).mkdir()
        words = [*command, "-O2", "-o", f"{name}/server", FILE, *flags]
        subprocess.run(words, cwd=tmp_path, check=True)
        git(tmp_path, "add", FILE)
        return git(tmp_path, "write-tree"), Program(cache, tmp_path / name / "server")

    def count(program, *words):
        out = tmp_path / "callgrind.out"
        command = [tool(cache, "valgrind"), "--tool=callgrind", f"--callgrind-out-file={out}"]
        subprocess.run([*command, "--quiet", "--compress-pos=no", program.path, *words], check=True)
        counts = Counts()
        Instructions().add(Recording(graph=read_graph([out.read_text()])), counts)
        return [out.read_text()], counts

    def make(*replacements, flags=("-g1",)):
        git(tmp_path, "init")
        text = OLD
        for before, after in replacements:
            assert before in text
            text = text.replace(before, after)
        old_tree, old = compile_program("old", OLD, flags)
        new_tree, new = compile_program("new", text, flags)
        diff = git(tmp_path, "diff-tree", "-U999", old_tree, new_tree).partition("\n@@")[2]
        programs = [ChangedProgram(cache, new, old)]
        diffs = {FILE: FileDiff([row or " " for row in diff.split("\n")[1:]])}
        lines = changes_in(programs, diffs, {"lz4": "enabled"})
        functions = changes_in(programs, {}, {})
        return SimpleNamespace(old=old, new=new, lines=lines, functions=functions, count=count)

    return make


def ran(changes, *recording):
    coverage = Coverage(changes)
    coverage.add(coverage.costs_in(*recording))
    return coverage.patch()


BOTH = ("total ^= 1;", "/* Why. */\n    total ^= 5;"), ("total *= block;", "total *= block + 7;")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_changed_lines_with_code_are_held_against_those_that_ran(patched):
    made = patched(*BOTH, ("             block);", "             block + 1);"))
    patch = ran(made.lines, *made.count(made.new))
    assert (patch.unit, patch.changed, patch.ran, patch.storage_ran) == ("lines", 2, 1, 1)
    assert [(p.file, p.function, p.lines) for p in patch.not_run] == [(FILE, "mdwrite", 1)]
    assert {place.function for place in made.lines.places} == {"inlined", "mdwrite"}
    rows = {row.text.strip(): row for row in patch.diff[FILE]}
    assert rows["/* Why. */"].state == "no code"
    assert rows["block + 1);"].state == "error only"
    assert (rows["total ^= 5;"].state, rows["total ^= 5;"].instructions > 0) == ("ran", True)
    assert "#define STEP 3" not in rows


def test_machine_code_shows_changed_functions_and_not_those_that_only_moved(patched):
    made = patched(*BOTH)
    patch = ran(made.functions, *made.count(made.new))
    assert (patch.unit, patch.changed, patch.ran) == ("functions", 2, 1)
    assert [(p.file, p.function, p.lines) for p in patch.not_run] == [(FILE, "mdwrite", 0)]


def test_each_place_has_the_addresses_of_instructions_in_its_code(patched):
    made = patched(*BOTH)
    listing = subprocess.check_output(["objdump", "-d", made.new.path], text=True)
    for changes, holders in ((made.lines, {"inlined": "mdread"}), (made.functions, {})):
        assert changes.addresses.keys() == changes.places
        for place, addresses in changes.addresses.items():
            holder = holders.get(place.function, place.function)
            code = listing.partition(f"<{holder}>:")[2].partition("\n\n")[0]
            assert addresses
            assert all(name == "server" and f" {at:x}:\t" in code for name, at in addresses)


SHIFT = (
    "volatile int total;",
    '\n\n\nint more[99] = {1};\nconst char *added(void) { return "all that follows moves"; }\n'
    "volatile int total;",
)


def named(changes):
    return {(place.function, bool(place.line)) for place in changes.places}


@EVERY_COMPILER
def test_every_compiler_gives_the_same_lines_and_nothing_that_only_moved(patched):
    made = patched(SHIFT, *BOTH)
    rows = {row.text.strip() for row in made.lines.diff[FILE] if row.state == "not run"}
    assert rows - {SHIFT[1].split("\n")[4]} == {"total ^= 5;", "total *= block + 7;"}
    assert named(made.lines) == {("added", True), ("inlined", True), ("mdwrite", True)}
    assert {place.function for place in made.functions.places} == {"added", "mdread", "mdwrite"}
    assert made.functions.files == {FILE}
    assert (made.lines.complete, made.functions.complete) == (True, True)


@EVERY_COMPILER
@pytest.mark.parametrize("shift", [[], [SHIFT]], ids=["in place", "moved"])
def test_macros_and_tables_are_accounted_for_beside_a_changed_line(patched, shift):
    macros = ("STEP 3", "STEP 4"), ("WEIGHT 1.5", "WEIGHT 2.5"), ("a greeting", "a farewell")
    made = patched(
        *shift, BOTH[1], *macros, ("LAST 5", "LAST 6"), ("32, 64", "32, 65"), ("fsm", "vm_")
    )
    others = {function for function, is_line in named(made.lines) if not is_line}
    assert others == {"spin", "weigh", "greet", "choose", "size_of"}
    assert made.lines.data == ["names", "sizes"]
    assert not made.lines.complete


def test_the_verdict_counts_other_functions_and_data_apart_from_lines(patched):
    made = patched(BOTH[1], ("STEP 3", "STEP 4"), ("32, 64", "32, 65"))
    patch = ran(made.lines, *made.count(made.new))
    assert patch_sentence(patch) == (
        "ran 0 of 1 changed lines and 1 of 2 other changed functions; "
        "not run: mdwrite (1), size_of; changed data: sizes"
    )
    assert patch.storage_missed
    assert patch.joined(ran(made.lines, *made.count(made.new, "write"))).functions_ran == 1


@EVERY_COMPILER
def test_builds_that_differ_only_in_comments_have_the_same_code(patched):
    made = patched(("volatile int total;", "/*\n * Why.\n */\nvolatile int total;"))
    assert (made.lines.same_code, made.lines.places) == (True, frozenset())


@EVERY_COMPILER
def test_another_message_is_other_code_but_nothing_to_run(patched):
    made = patched(("bad block", "wrong block"))
    assert (made.lines.same_code, made.lines.places) == (False, frozenset())


def test_a_line_that_only_calls_an_inline_function_is_seen_to_run(patched):
    made = patched(("    total /= block;", "    total /= block;\n    inlined();"))
    assert named(made.lines) == {("mdwrite", True)}
    runs = (ran(made.lines, *made.count(made.new, *words)) for words in ([], ["write"]))
    assert [patch.ran for patch in runs] == [0, 1]


def test_without_line_tables_a_function_has_its_own_file_or_none(patched, tmp_path):
    others = {
        "before.c": "static void early(void) {}\nvoid *first = early;\n",
        "after.c": "static void late(void) {}\nvoid *last = late;\n",
    }
    for name, text in others.items():
        (tmp_path / name).write_text(text)
    made = patched(BOTH[1], ("spin(6)", "spin(7)"), flags=[*others])
    files = {place.function: place.file for place in made.functions.places}
    assert files == {"mdwrite": "", "wait_for": FILE}


def test_code_that_was_not_compiled_is_named_with_its_option(patched):
    made = patched(
        ("spin(4)", "spin(40)"), ("spin(5)", "spin(50)"), ("total ^= 1;", "total ^= 1; /* x */")
    )
    patch = Coverage(made.lines)
    patch.add({})
    assert not_compiled(patch.patch()) == [
        "changed lines that were not compiled, in md.c (1): they need the meson option lz4=enabled",
        "changed lines that were not compiled, in md.c (1): they need WIN32",
    ]
    assert "--meson lz4=enabled" in patch_steps(patch.patch(), "same code")[0]
    assert made.lines.same_code


def test_the_next_line_stands_for_removed_code(patched):
    made = patched(("    total *= block;\n", ""), ("#define ERROR 21\n", ""))
    (row,) = [row for row in made.lines.diff[FILE] if row.state == "not run"]
    assert row.text.strip() == "total /= block;"


def test_the_line_that_added_most_is_not_one_whose_calls_were_made_before(patched):
    made = patched(
        ("spin(1000);", "spin(1001);"), ("    return 0;", "    spin(300);\n    return 0;")
    )
    texts, after = made.count(made.new)
    costs = Coverage(made.lines).costs_in(texts, after)
    line = OLD.splitlines().index("    return 0;") + 1
    assert most_added(costs, made.count(made.old)[1], after) == f"md.c:{line}"
    assert most_added(costs, after, after) == ""


def test_a_line_that_only_runs_more_often_is_not_blamed():
    def counts(times, each):
        return Counts(
            totals={"instructions": 1000 + times * each},
            parts={"instructions": {"scan": 1000, "prune": times * each}},
            calls={"scan prune": times},
            within={"instructions": {"scan prune": times * each}},
        )

    def blamed(times, each, own):
        costs = {Place("pruneheap.c", "prune", 390): LineCost(own)}
        return most_added(costs, counts(10, 100), counts(times, each))

    assert blamed(times=30, each=100, own=2500) == ""
    assert blamed(times=10, each=300, own=2000) == "pruneheap.c:390"
    assert blamed(times=10, each=300, own=300) == ""


@pytest.mark.parametrize("unit", ["lines", "functions"])
def test_shards_together_ran_what_any_of_them_did(patched, unit):
    made = patched(*BOTH)
    changes = getattr(made, unit)
    some, every = (ran(changes, *made.count(made.new, *words)) for words in ([], ["write"]))
    nothing = Coverage(changes).patch()
    assert some.joined(nothing) == nothing.joined(some) == some
    assert (some.joined(some).ran, some.joined(every).ran) == (1, 2)
    assert "not run" not in [row.state for row in some.joined(every).diff.get(FILE, [])]


def test_a_stripped_build_is_at_fault_unless_it_is_another_release(patched, cache, stock):
    made = patched(*BOTH)

    def build(program, version="18.6"):
        folder, facts = (
            program.path.parent,
            {"version": version, "digest": program.path.parent.name},
        )
        shutil.copy(program.path, folder / "postgres")
        info, paths = stock.info.model_copy(update=facts), {"PKGLIBDIR": folder}
        return SimpleNamespace(bindir=folder, info=info, paths=paths, tree=None)

    subprocess.run(["strip", made.new.path], check=True)
    for version, cause, unreadable in [
        ("17.1", "major", False),
        ("18.4", "stripped", False),
        ("18.6", "stripped", True),
    ]:
        changes = find_changes(cache, build(made.new), build(made.old, version))
        assert (cause in changes.unknown, changes.unreadable) == (True, unreadable)


def test_functions_are_named_as_in_the_source():
    text = SourceText(
        [
            "PG_FUNCTION_INFO_V1(first);",
            "static void declared(int a);",
            "Datum",
            "first(void (*callback) (int a, int b), /* ) { */",
            "      int c)",
            "{",
            '    ereport(elevel, errmsg("}"));',
            "    ereport(data_sync_elevel(ERROR),",
            '            errmsg(";"));',
            "}",
            "static int table[] = {",
            "};",
        ]
    )
    assert text.functions == dict.fromkeys(range(4, 11), "first")
    assert text.error_lines == {8, 9}


@pytest.mark.parametrize(
    ("file", "storage"),
    [
        ("src/include/storage/bufmgr.h", True),
        ("src/backend/postmaster/checkpointer.c", True),
        ("contrib/pg_prewarm/autoprewarm.c", True),
        ("read_stream.c", True),
        ("src/backend/parser/analyze.c", False),
        ("src/backend/catalog/heap.c", False),
        ("numeric.c", False),
    ],
)
def test_storage_code_is_known_by_its_path_or_else_its_name(file, storage):
    assert is_storage(file) == storage


def test_a_new_header_behind_a_new_option_is_not_compiled():
    options = (
        "option('use_stdatomic', type: 'combo',\n  choices: ['auto', 'yes', 'no'], value: 'no')\n"
        "option('rpath', type: 'boolean', value: true)\n"
        "option('zstd', type: 'feature', value: 'auto')\n"
        "option('lz4', type: 'feature', value: 'auto')\n"
    )
    tree = SimpleNamespace(read=lambda name: options if name == "meson.options" else "")
    off = options_off(tree, {"lz4": "enabled"})
    assert off == {"use_stdatomic": "yes", "zstd": "enabled"}
    guarded = [
        "+#ifndef USE_STDATOMIC_H",
        " int old;",
        "+#else",
        '+#include "port/c11.h"',
        "+#endif",
    ]
    diffs = {
        "src/include/atomics.h": FileDiff(guarded),
        "src/include/port/c11.h": FileDiff(["+/* New. */", "+typedef _Atomic int counter;"]),
    }
    (part,) = changes_in([], diffs, off).not_compiled
    assert (part.file, part.lines, part.option) == (
        "src/include/port/c11.h",
        1,
        "use_stdatomic=yes",
    )

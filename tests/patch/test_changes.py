"""The server here is a small C program, laid out as PostgreSQL is, and run under callgrind."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest
from helpers import git

from pytest_pgaio.builds.conda import tool
from pytest_pgaio.patch.coverage import Coverage, most_added
from pytest_pgaio.patch.find import changed_functions, find_changes
from pytest_pgaio.patch.lines import changed_lines
from pytest_pgaio.patch.programs import Program
from pytest_pgaio.patch.source_text import SourceText
from pytest_pgaio.patch.storage import is_storage
from pytest_pgaio.probes.callgrind.events import Instructions, Recording
from pytest_pgaio.record.counts import Counts

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

FILE = "src/backend/storage/smgr/md.c"
OLD = """\
#include <stdlib.h>
#define STEP 3
#define ERROR 21
#define elog(level, ...) (complain(__VA_ARGS__), errfinish(__FILE__, __LINE__), abort())
#define APART __attribute__((noipa))
volatile int total;
APART void complain(const char *text, int number) { total = number; }
APART void errfinish(const char *file, int line) { total = line; }

APART void
spin(int times)
{
    while (times--)
        total += STEP;
}

static inline void
inlined(void)
{
    total ^= 1;
}

APART void
mdread(int block)
{
    if (block < 0)
        elog(ERROR, "bad block (%d); {",
             block);
    inlined();
    spin(1000);
    total -= 2;
}

APART void
mdwrite(int block)
{
    total *= block;
    total /= block;
}

int
main(int count, char **words)
{
    mdread(count);
    if (count > 1)
        mdwrite(count);
    return 0;
}
"""


@pytest.fixture
def patched(tmp_path, cache):
    """Compiles the program before and after some replacements."""

    def compile_program(name, text):
        (tmp_path / FILE).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / FILE).write_text(text)
        (tmp_path / name).mkdir()
        subprocess.run(
            ["gcc", "-O2", "-g1", "-o", f"{name}/server", FILE], cwd=tmp_path, check=True
        )
        git(tmp_path, "add", FILE)
        return git(tmp_path, "write-tree"), Program(cache, tmp_path / name / "server")

    def count(program, *words):
        out = tmp_path / "callgrind.out"
        command = [tool(cache, "valgrind"), "--tool=callgrind", f"--callgrind-out-file={out}"]
        subprocess.run([*command, "--quiet", "--compress-pos=no", program.path, *words], check=True)
        counts = Counts()
        Instructions().add(Recording({"": out.read_text()}), counts)
        return [out.read_text()], counts

    def make(*replacements):
        git(tmp_path, "init")
        text = OLD
        for before, after in replacements:
            text = text.replace(before, after)
        (old_tree, old), (new_tree, new) = map(compile_program, ("old", "new"), (OLD, text))
        diff = git(tmp_path, "diff-tree", "-U999", old_tree, new_tree).partition("\n@@")[2]
        lines = changed_lines({FILE: diff.split("\n")[1:]}, [(new, old)])
        functions = changed_functions([(new, old)])
        return SimpleNamespace(old=old, new=new, lines=lines, functions=functions, count=count)

    return make


def ran(changes, *recording):
    coverage = Coverage(changes)
    coverage.add(coverage.costs_in(*recording))
    return coverage.patch()


BOTH = ("total ^= 1;", "/* Why. */\n    total ^= 5;"), ("total *= block;", "total *= block + 7;")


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


def test_a_changed_macro_has_no_line_and_shows_in_the_function_that_uses_it(patched):
    made = patched(("STEP 3", "STEP 4\n\n"))
    assert not made.lines.places
    assert [place.function for place in made.functions.places] == ["spin"]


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


@pytest.mark.parametrize("unit", ["lines", "functions"])
def test_shards_together_ran_what_any_of_them_did(patched, unit):
    made = patched(*BOTH)
    changes = getattr(made, unit)
    some, every = (ran(changes, *made.count(made.new, *words)) for words in ([], ["write"]))
    nothing = Coverage(changes).patch()
    assert some.joined(nothing) == nothing.joined(some) == some
    assert (some.joined(some).ran, some.joined(every).ran) == (1, 2)
    assert "not run" not in [row.state for row in some.joined(every).diff.get(FILE, [])]


def test_nothing_is_known_of_a_stripped_build_or_of_another_major_version(patched, cache, stock):
    made = patched(*BOTH)

    def build(program, version="18.6"):
        folder, info = program.path.parent, stock.info.model_copy(update={"version": version})
        shutil.copy(program.path, folder / "postgres")
        return SimpleNamespace(bindir=folder, info=info, paths={"PKGLIBDIR": folder})

    assert "major" in find_changes(cache, build(made.new), build(made.old, "17.1")).unknown
    subprocess.run(["strip", made.new.path], check=True)
    assert "stripped" in find_changes(cache, build(made.new), build(made.old)).unknown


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

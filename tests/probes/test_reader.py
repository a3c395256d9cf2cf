"""Reading callgrind's files. No server runs here."""

import shutil
import subprocess
import textwrap
from collections import Counter

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from pytest_pgaio.builds.preload import arguments
from pytest_pgaio.probes.callgrind.events import Recording
from pytest_pgaio.probes.callgrind.reader import line_costs, mend, read_graph, source_name
from pytest_pgaio.probes.callgrind.valgrind import HOOKS, find_valgrind, hook_flags
from pytest_pgaio.probes.table import CALLGRIND_PROBES
from pytest_pgaio.record.counts import Counts
from pytest_pgaio.record.upgrade import upgrade_baselines
from pytest_pgaio.system.errors import PgaioError, Unavailable
from pytest_pgaio.verdict.counts import compare
from pytest_pgaio.verdict.wording import change_sentence

EVENTS = "events: Ir Ge sysCount sysTime\n"


def read(*texts):
    counts, recording = Counts(), Recording(graph=read_graph(texts))
    for probe in CALLGRIND_PROBES:
        probe.add(recording, counts)
    return counts


def written(entries):
    """A file as callgrind writes it, which spells out each name only once."""
    numbers, lines = {}, []

    def name(key, text):
        known = (table := key[-1] == "n", text) in numbers
        number = numbers.setdefault((table, text), len(numbers) + 1)
        lines.append(f"{key}=({number})" if known else f"{key}=({number}) {text}")

    for function, suffix, path, line, callee, instructions, atomics in entries:
        name("fl", "/src/outer.c")
        name("fn", function + suffix)
        name("fi", f"/src/{path}")
        if callee:
            name("cfi", "/src/elsewhere.c")
            name("cfn", callee)
            lines.append("calls=2 7")
        lines.append(f"{line} {instructions}" + (f" {atomics}" if atomics else ""))
    return EVENTS + "\n".join(lines) + "\n"


FUNCTIONS = st.sampled_from(["scan", "look", "hash", "0x01f0"])
ENTRIES = st.lists(
    st.tuples(
        FUNCTIONS,
        st.sampled_from(["", ".cold", ".isra.0", "'2"]),
        st.sampled_from(["a/x.c", "b/x.c", "ba/x.c"]),
        st.integers(0, 3),
        st.just("") | FUNCTIONS,
        st.integers(1, 10**12),
        st.integers(0, 99),
    )
).map(lambda entries: [("scan", "", "a/x.c", 1, "", 1, 0), *entries])


@given(ENTRIES, ENTRIES)
def test_every_instruction_and_atomic_operation_is_charged_once_to_a_name(first, second):
    counts = read(written(first), written(second))
    own = [entry for entry in first + second if not entry[4]]
    for measure, column in (("instructions", 5), ("atomic operations", 6)):
        assert counts.totals[measure] == sum(entry[column] for entry in own)
        assert counts.parts[measure].keys() <= {"scan", "look", "hash", "(unnamed)"}


@given(ENTRIES)
def test_a_line_has_its_own_instructions_apart_from_those_of_its_calls(entries):
    expected, found = Counter(), Counter()
    for _, _, path, line, callee, instructions, _ in entries:
        if path == "a/x.c":
            expected[path, line, callee] += instructions
    for (path, line), cost in line_costs([written(entries)], ["a/x.c"]).items():
        for callee, instructions in {"": cost.own, **cost.calls}.items():
            found[path, line, callee] += instructions
    assert +found == expected


def test_long_searches_of_a_resource_owner_count_a_fifth_and_older_counts_stand_apart():
    own = {"CopyFrom": 5_000_000, "ResourceOwnerForget": 6_000_000, "ResourceOwnerAddToHash": 900}
    counts = read(written((name, "", "x.c", 1, "", cost, 0) for name, cost in own.items()))
    assert counts.parts["instructions"] == own | {"ResourceOwnerForget": 2_000_000}
    old = {"instructions": sum(own.values()), "system_calls": 0, "functions": own}
    old["toolchain"] = "gcc"
    upgrade_baselines({"format": 2, "gates": [{"counts": [old]}]})
    assert old["instructions"] == sum(own.values())
    assert old["toolchain"] == "gcc; long hash searches counted in full"


@pytest.mark.parametrize(
    "symbol", ["f", "f.isra.0", "f.constprop.0.isra.0", "f.part.3", "f.cold", "f@@GLIBC_2.4", "f'2"]
)
def test_a_symbol_goes_by_its_name_in_the_source(symbol):
    assert source_name(symbol) == "f"


PROGRAM = """
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#define APART __attribute__((noipa))
volatile long sink;
static HOW void big(long *unused, int n) { for (int i = 0; i < n; i++) sink += i; }
APART void small(void) { for (int i = 0; i < 20; i++) sink += i; }
APART int LWLockAcquire(void *lock, int mode) { return __atomic_fetch_add((int *) lock, 1, 0); }
APART void LockBufferInternal(int buffer, int mode) { sink++; }
int locks[500];
APART void s_lock(void) { for (int i = 0; i < 9000; i++) sink += i; }
APART void WaitLatch(void) {
    for (int i = 0; i < 50 * N; i++) getuid(), LWLockAcquire(locks, 0), s_lock();
}
APART void lookup(int i) { LWLockAcquire(&locks[N > 1 ? 0 : i], N == 1); sink++; }
APART void visit(int i) { LockBufferInternal(i + 1, 1); LockBufferInternal(-1, 3); sink++; }
APART void store(void) {
    static char blocks[2 * 8192] = {1};
    int table = open("data/base/1", O_CREAT | O_RDWR, 0600);
    int wal = open("data/pg_wal/1", O_CREAT | O_RDWR, 0600);
    for (int i = 0; i < 40; i++) pwrite(table, blocks, 2 * 8192, (N > 1 ? 40 - i : i) * 2 * 8192);
    for (int i = 0; i < 3; i++) pwrite(wal, blocks, 8192, 0), fdatasync(wal);
    for (int i = 0; i < N; i++) posix_fadvise(table, 0, 10 * 8192, POSIX_FADV_WILLNEED);
    sync_file_range(table, 0, 8192, SYNC_FILE_RANGE_WRITE);
    sink++;
}
int main(void) {
    for (int i = 0; i < 1000; i++) {
        big(0, 1000);
        for (int j = 0; j < N; j++) { small(); if (i < 100) getppid(); }
    }
    for (int i = 0; i < 500; i++) lookup(i), visit(i);
    store();
    WaitLatch();
}
"""
ONCE = ("-DN=1", "-DHOW=__attribute__((noinline))")


@pytest.fixture
def count_program(hosts, scratch):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    valgrind = find_valgrind(hosts.cache, hosts.workspace)
    for folder in ("base", "pg_wal"):
        (scratch / "data" / folder).mkdir(parents=True)

    def count(name, *flags):
        (folder := scratch / name).mkdir()
        compiler = ["cc", "-O2", *flags, "-x", "c", "-o", scratch / f"{name}.exe", "-"]
        subprocess.run(compiler, input=PROGRAM, text=True, check=True)
        command = [*valgrind.command(folder), scratch / f"{name}.exe"]
        subprocess.run(command, check=True, cwd=scratch)
        return read(*(mend(path.read_text()) for path in folder.iterdir()))

    return count


def test_a_real_program_is_counted_exactly_and_inlining_does_not_mislead(count_program):
    old = count_program("old", *ONCE)
    new = count_program("new", "-DN=3", "-DHOW=inline __attribute__((always_inline))")
    assert old.parts["instructions"]["big"] > 0.8 * old.totals["instructions"]
    assert "big" not in new.parts["instructions"]
    assert not [name for name in (*new.parts["instructions"], *new.calls) if "hook" in name]
    changes = {change.measure: change for change in compare([old], [new])}
    said = {name: change_sentence(one) for name, one in changes.items() if one.outcome == "fail"}
    assert "instructions: small +" in said["instructions"]
    assert "called from main (1,000 -> 3,000 calls)" in said["instructions"]
    assert "getppid +200, called from main (100 -> 300 calls)" in said["system calls"]
    assert "lookup +500" in said["exclusive lock acquisitions"]
    assert "lookup +499" in said["acquisitions of the busiest lock"]
    assert "store +39" in said["writes out of order"]
    # The further calls of getuid and the further locks come while waiting.
    assert changes["system calls"].after - changes["system calls"].before == 202
    # One function that is left out calls another.
    assert not {"WaitLatch", "s_lock"} & new.parts["instructions"].keys()
    assert old.parts["atomic operations"]["LWLockAcquire"] == 500
    expected = {
        "lock acquisitions": (1000, 1000),
        "data writes": (40, 40),
        "bytes a write": (16384, 16384),
        "WAL writes": (3, 3),
        "flushes": (3, 3),
        "writeback calls": (1, 1),
        "blocks prefetched twice": (0, 20),
    }
    assert {name: (changes[name].before, changes[name].after) for name in expected} == expected


def test_locks_that_pass_the_hook_by_are_not_counted_as_none():
    released = f"{EVENTS}fn=(1) scan\n0 400\ncfn=(2) LWLockRelease\ncalls=800 0\n0 9000\n"
    with pytest.raises(Unavailable, match="takes locks without a call of LWLockAcquire"):
        read(released)


def test_the_hooks_need_no_helper_of_the_compiler_on_aarch64(hosts, scratch):
    if not (compiler := shutil.which("aarch64-linux-gnu-gcc")):
        pytest.skip("there is no compiler for aarch64")
    flags = hook_flags(find_valgrind(hosts.cache, hosts.workspace).program)
    library = scratch / "hooks.so"
    subprocess.run([compiler, *arguments("aarch64", HOOKS, library), *flags], check=True)
    with library.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        needed = {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}
    assert needed == {"", "getenv", "readlink", "sched_yield", "snprintf", "strstr", "syscall"}


def test_a_stripped_program_is_counted_and_no_address_is_blamed(count_program):
    named, stripped = (
        count_program(name, *ONCE, "-rdynamic", *flags).parts["instructions"]
        for name, flags in (("named", []), ("stripped", ["-s"]))
    )
    assert sum(stripped.values()) == pytest.approx(sum(named.values()), rel=0.001)
    assert stripped["main"] == named["main"] + named["big"]
    assert not [name for name in stripped if name.startswith("0x")]


FILE = f"""{EVENTS}fn=(1) loop
0 400
cfn=(2) work
calls=3 0
0 {2**64 - 400} 0 {2**64 - 1}
fn=(2)
0 600 0 5
totals: 1000 0 6 0
"""


def test_a_call_that_a_mark_interrupted_is_mended():
    counts = read(mend(FILE))
    assert counts.calls == {"loop work": 3}
    assert counts.within["instructions"] == {"loop work": 600}
    assert counts.within["system calls"] == {"loop work": 5}


def test_system_calls_of_waits_do_not_count_even_if_carried_over_from_an_earlier_file():
    backend = """
        fn=(1) load
        0 50
        cfn=(2) read
        calls=19 0
        0 133 0 19
        fn=(3) drain
        cfn=(2)
        calls=257 0
        0 0 0 257
        fn=(2)
        0 133 0 741
    """
    assert read(EVENTS + textwrap.dedent(backend)).parts["system calls"] == {"read": 19}


def test_a_file_that_is_cut_short_is_an_error():
    with pytest.raises(PgaioError, match="cut short"):
        mend(FILE.partition("totals")[0])

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import arm

from pytest_pgaio import Scan
from pytest_pgaio.builds import preload
from pytest_pgaio.patch.programs import Program
from pytest_pgaio.patch.traps import SOURCE, Traps
from pytest_pgaio.system.errors import Unavailable

PROGRAM = """
#include <stdio.h>
__attribute__((noinline)) int called(int n) { return n + 1; }
__attribute__((noinline)) int never(int n) { return n + 2; }
int main(int count, char **words) { printf("%d", count > 1 ? never(1) : called(called(1))); }
"""


def address(cache, path, function):
    (found,) = [s.address for s in Program(cache, path).symbols if s.name == function]
    return path.name, found


def test_traps_tell_what_any_process_reached_and_can_be_armed_again(hosts, cache, stock):
    postgres = stock.bindir / "postgres"
    factorial, checkpoint, never = (
        address(cache, postgres, name) for name in ("numeric_fac", "CheckPointBuffers", "box_area")
    )
    module = address(cache, Path(stock.paths["PKGLIBDIR"]) / "fuzzystrmatch.so", "soundex")
    traps = Traps(cache, hosts.workspace, [factorial, checkpoint, never, module])
    with hosts.local.serving(replace(arm(hosts, Scan()), env=traps.env, timed=False)) as server:
        assert traps.take() == set()
        assert server.sql("SELECT factorial(4)") == [(24,)]
        assert traps.take() == {factorial}

        server.add_extension("fuzzystrmatch")
        server.sql("SELECT factorial(4), soundex('Anne')")
        server.sql("CHECKPOINT")
        assert traps.take() == {module, checkpoint}

        traps.rearm(server.processes())
        assert server.sql("SELECT factorial(4), soundex('Anne')") == [(24, "A500")]
        server.sql("CHECKPOINT")
        assert traps.take() == {factorial, module, checkpoint}

        traps.rearm(server.processes())
        traps.repeat(5)
        server.sql("SELECT factorial(i) FROM generate_series(1, 20) i")
        assert traps.take_counts() == {factorial: 6 if os.uname().machine == "x86_64" else 1}


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("linking", ["-pie", "-no-pie"])
def test_traps_are_set_in_postgres_alone_however_it_is_linked(hosts, cache, scratch, linking):
    program = scratch / "postgres"
    subprocess.run(["cc", "-fPIE", linking, "-xc", "-o", program, "-"], input=PROGRAM.encode())
    called, never = (address(cache, program, name) for name in ("called", "never"))
    traps = Traps(cache, hosts.workspace, [called, never])

    assert hosts.workspace.run([shutil.copy(program, scratch / "pg_ctl")], env=traps.env) == "3"
    with pytest.raises(Unavailable, match="did not load"):
        traps.take()
    assert hosts.workspace.run(["sh", "-c", program], env=traps.env) == "3"
    assert traps.take() == {called}


@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")),
    reason="needs gcc-aarch64-linux-gnu and qemu-user",
)
def test_traps_work_on_aarch64(hosts, cache, scratch):
    program, library, gcc = scratch / "postgres", scratch / "traps.so", "aarch64-linux-gnu-gcc"
    subprocess.run([gcc, "-xc", "-o", program, "-"], input=PROGRAM.encode(), check=True)
    subprocess.run([gcc, *preload.arguments("aarch64", SOURCE, library)], check=True)
    called, never = (address(cache, program, name) for name in ("called", "never"))
    traps = Traps(cache, hosts.workspace, [called, never])

    command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_PRELOAD={library}"]
    command += ["-E", f"PGAIO_TRAPS={traps.env['PGAIO_TRAPS']}", program]
    assert hosts.workspace.run(command) == "3"
    assert traps.take() == {called}

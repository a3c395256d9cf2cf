import os
import shutil
import struct
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from forked import run_pytest

from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.options.profiles import PROFILES
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.reaper import processes_in

ROOT = Path(__file__).parents[1]
SUITE = ("--pyargs", "pytest_pgaio.suite")

PRELUDE = """
import pytest
from pytest_pgaio import *

DATA = Dataset("CREATE TABLE t AS SELECT i FROM generate_series(1, 20000) i", megabytes=1)

def slow_under(method, seconds=0.1):
    sleep = f"CASE current_setting('io_method') WHEN '{method}' THEN {seconds} ELSE 0 END"
    return Query(f"SELECT count(*), pg_sleep({sleep}) FROM t", DATA, ["t"])
"""
# Each is many times away from its bound, so no noise can change a verdict.
GATES = """
def test_fast(gate):
    gate(slow_under("sync"), against="sync", at_most=1.30)

def test_slow(gate):
    gate(slow_under("worker"), against="sync", at_most=1.30)

def test_free(gate):
    gate(slow_under("sync"), against="sync")

def test_counters(counter_gate):
    counter_gate(Scan(megabytes=16))
"""


class Project:
    """A miniature project that uses the plugin."""

    def __init__(self, pytester, bindir):
        self.pytester = pytester
        self.path = pytester.path
        self.bindir = bindir
        self.baselines = self.path / "baselines" / "pg18-smoke.json"
        self.configure()

    def configure(self, *lines):
        self.pytester.makeini("\n".join(["[pytest]", "pgaio_profile = smoke", *lines]))

    def write(self, source):
        self.pytester.makepyfile(test_gates=PRELUDE + textwrap.dedent(source))

    def arguments(self, *arguments):
        named = any(str(a).startswith(("--pgaio-bindir", "--pgaio-source")) for a in arguments)
        build = [] if named else [f"--pgaio-bindir={self.bindir}"]
        return [*build, "--pgaio-json=run.json", "-p", "no:hypothesispytest", *map(str, arguments)]

    def run(self, *arguments, fresh=False):
        """With `fresh` in a new interpreter, for what only acts as that starts."""
        (self.path / "run.json").unlink(missing_ok=True)
        run_in = pytest.Pytester.runpytest_subprocess if fresh else run_pytest
        result = run_in(self.pytester, *self.arguments(*arguments), timeout=600)
        result.text = "\n".join(result.outlines + result.errlines)
        assert "Traceback" not in result.text
        return result

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "pytest", *self.arguments(*arguments)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.path, **streams, **options)

    @property
    def record(self):
        return read_record(self.path / "run.json")

    @property
    def verdicts(self):
        return {gate.name: gate.verdict for gate in self.record.gates}

    def gate(self, name):
        (found,) = [gate for gate in self.record.gates if gate.name.startswith(name)]
        return found


def patch_never_combine(program):
    """Change io_combine_limit's compiled-in (default, minimum, maximum) to a default of 1."""
    patch_program(program, *(struct.pack("=3i", default, 1, 128) for default in (16, 1)))


def patch_program(program, old, new):
    data = program.read_bytes()
    assert old in data
    program.unlink()
    program.write_bytes(data.replace(old, new))
    program.chmod(0o755)


def copy_build(bindir, prefix):
    """Its files are hard links, so each must be unlinked before it is changed."""
    shutil.copytree(bindir.parent, prefix, symlinks=True, copy_function=os.link)


def without_settings(build, prefix, *names):
    """The bin directory of a copy that knows these settings by other names."""
    copy_build(build.bindir, prefix)
    for name in (name.encode() for name in names):
        patch_program(prefix / "bin" / "postgres", name + b"\0", name[:-1] + b"x\0")
    return prefix / "bin"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", str(folder), *identity, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def is_running(folder, word):
    """Whether a run's program in this folder has the word in its command line."""
    for process in processes_in(folder):
        with suppress(psutil.Error):
            if word in " ".join(process.cmdline()):
                return True
    return False


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


SIZES = {**PROFILES["smoke"].sizes, "scan_mb": 16, "pgbench_scale": 1, "full_scan_scale": 1}


def arm(hosts, workload, method="worker"):
    return Variant(method, method, hosts.subject, Setup.named(method), workload.sized(SIZES))

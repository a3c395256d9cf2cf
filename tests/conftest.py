import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from helpers import GATES, Project, copy_build, patch_never_combine, patch_program
from hypothesis import settings

from pytest_pgaio.builds.conda import provision
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.table import Options
from pytest_pgaio.patch.programs import Program
from pytest_pgaio.probes.counter import Counter
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.system.cache import Cache

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

ALONE = ("disks/*", "*_cleanup.py", "*_doctor.py")
"""They look at the whole machine. Other tests that cannot bear a neighbour are marked singly."""


def pytest_configure(config):
    config.addinivalue_line("markers", "server: it needs PostgreSQL or a browser")
    config.addinivalue_line("markers", "alone: no other test may run beside it")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = set(item.fixturenames)
        if {"stock", "browser"} & fixtures:
            item.add_marker("server")
        if any(map(item.path.match, ALONE)):
            item.add_marker("alone")


@pytest.fixture(scope="session")
def open_folder():
    """pytest's own temporary folder is closed to the user that servers run as under root."""
    folder = Path(tempfile.mkdtemp(prefix="pgaio-tests-", dir="/var/tmp"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def scratch(open_folder):
    folder = Path(tempfile.mkdtemp(dir=open_folder))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session", autouse=True)
def cache(open_folder):
    """Empty at first, unless PGAIO_TEST_CACHE names one to keep between runs of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGAIO_CACHE", os.environ.get("PGAIO_TEST_CACHE", str(open_folder / "cache")))
        for name in ("GITHUB_STEP_SUMMARY", "COLUMNS", "PYTEST_XDIST_WORKER"):
            patch.delenv(name, raising=False)
        cache = Cache(print)
        yield cache
        cache.close()


@pytest.fixture(autouse=True)
def own_lock(request, open_folder, monkeypatch):
    """The runs of tests that go side by side need not wait for each other."""
    if not request.node.get_closest_marker("alone"):
        monkeypatch.setenv("PGAIO_LOCK", str(open_folder / "machine.lock"))


@pytest.fixture(scope="session")
def stock(cache):
    return provision(cache)


@pytest.fixture(scope="session")
def never_combining(stock, open_folder):
    """The bin directory of a real build that reads one block at a time."""
    prefix = open_folder / "never-combining"
    copy_build(stock.bindir, prefix)
    patch_never_combine(prefix / "bin" / "postgres")
    return prefix / "bin"


@pytest.fixture(scope="session")
def broken_tid_scans(cache, stock, open_folder):
    """The bin directory of a real build whose TID range scans hit an illegal instruction."""
    prefix = open_folder / "broken-tid-scans"
    copy_build(stock.bindir, prefix)
    program = Program(cache, prefix / "bin" / "postgres")
    (start,) = [s.address for s in program.symbols if s.name == "ExecInitTidRangeScan"]
    code = program.path.read_bytes()[start : start + 64]
    patch_program(program.path, code, b"\x0f\x0b" + code[2:])
    return prefix / "bin"


@pytest.fixture
def hosts(cache, stock):
    with ExitStack() as stack:
        yield Hosts(Options(), cache, stock, stack)


@pytest.fixture
def counter(hosts):
    yield (counter := Counter(hosts.local))
    counter.stop()


@pytest.fixture
def io_uring(hosts):
    if cause := hosts.local.unavailable(hosts.subject, "io_uring"):
        pytest.skip(cause)


@pytest.fixture(scope="session")
def german_locale(open_folder):
    """The variables for a locale with a decimal comma, compiled in case the machine has none."""
    variables = {"LOCPATH": str(open_folder), "LC_ALL": "de_DE.UTF-8", "LANGUAGE": "de"}
    with suppress(FileNotFoundError):
        subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", open_folder / "de_DE.UTF-8"])
    one = subprocess.run(["printf", "%.1f", "1"], env=os.environ | variables, capture_output=True)
    if one.stdout != b"1,0":
        pytest.skip("needs the source of the de_DE locale, from the package locales")
    return variables


@pytest.fixture
def german(german_locale, monkeypatch):
    for name, value in german_locale.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def project(pytester, stock):
    return Project(pytester, stock.bindir)


@pytest.fixture
def gates(project):
    project.write(GATES)
    return project


@pytest.fixture
def recorded():
    """The record of a real two-build run, in the first released format."""
    return read_record(Path(__file__).parent / "data" / "run-format-1.json")

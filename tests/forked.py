"""pytest in a process of its own, forked from one that has already imported the plugin.

Importing takes a second, which is as long as many a miniature project runs.
"""

import multiprocessing
import os
import sys
import time
from pathlib import Path

import pytest

import pytest_pgaio

TESTS = Path(__file__).parent
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([__name__, "pytest_pgaio.plugin.session", "pytest_benchmark.plugin"])


def run_pytest(pytester, *arguments, timeout):
    """As `pytester.runpytest_subprocess`."""
    outputs, started = (pytester.path / "stdout", pytester.path / "stderr"), time.monotonic()
    child = FORKS.Process(target=_child, args=(dict(os.environ), outputs, list(arguments)))
    child.start()
    child.join(timeout)
    child.kill()
    out, err = (output.read_text() for output in outputs)
    print(out, err)
    assert child.exitcode is not None, "timed out"
    seconds = time.monotonic() - started
    return pytest.RunResult(child.exitcode, out.splitlines(), err.splitlines(), seconds)


def _child(variables, outputs, arguments):
    os.environ.clear()
    os.environ.update(variables)
    sys.path[:] = [os.getcwd(), *(at for at in sys.path if not Path(at).is_relative_to(TESTS))]
    for output, stream in zip(outputs, (sys.stdout, sys.stderr), strict=True):
        with output.open("w") as file:
            os.dup2(file.fileno(), stream.fileno())
    # After `pip install -e`, pytest would warn that the plugin was imported before it started.
    pytest_pgaio.__doc__ += " PYTEST_DONT_REWRITE"
    sys.exit(pytest.main(arguments))

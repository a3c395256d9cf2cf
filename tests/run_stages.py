"""Runs the tests two at a time, and then those that must be alone. Arguments go to pytest."""

import os
import subprocess
import sys
import tempfile

STAGES = (["-m", "not alone", "--numprocesses=2", "--dist=loadfile"], ["-m", "alone"])
NO_TESTS = 5


def run(arguments, call=subprocess.call):
    """Arguments such as -k may leave one of the stages without a test."""
    result = NO_TESTS
    for stage in STAGES:
        code = call([sys.executable, "-m", "pytest", "tests", *stage, *arguments])
        if code not in (0, NO_TESTS):
            return code
        result = min(result, code)
    return result


if __name__ == "__main__":
    # With one cache for all processes, each build is fetched and each data set made once.
    with tempfile.TemporaryDirectory(prefix="pgaio-tests-", dir="/var/tmp") as cache:
        os.environ.setdefault("PGAIO_TEST_CACHE", cache)
        sys.exit(run(sys.argv[1:]))

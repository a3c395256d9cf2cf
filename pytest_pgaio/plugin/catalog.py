"""The workloads of the suite's timed gates, for use outside pytest."""

import io
import os
from contextlib import redirect_stderr, redirect_stdout

import pytest

from ..options.table import Options
from ..run.plan import Plan
from ..system.errors import PgaioError, tail
from .selection import is_timed, name_of, plan_of

SUITE_ALONE = (
    *("--pyargs", "pytest_pgaio.suite", f"--config-file={os.devnull}", "--noconftest"),
    *("--disable-plugin-autoload", "-ppgaio", "-pbenchmark", "-pno:cacheprovider", "--capture=no"),
)
"""For a pytest in our own process, on which no project or other plugin has a bearing."""


def suite_plans(options: Options) -> dict[str, Plan]:
    """Every cell of every timed gate, by name. Only pytest can expand the suite's parameters."""
    plans = {}

    class Collector:
        def pytest_collection_finish(self, session: pytest.Session) -> None:
            for item in filter(is_timed, session.items):
                if plan := plan_of(item, options):
                    plans[name_of(item)] = plan

    arguments = [*SUITE_ALONE, "--collect-only", "--pgaio-all-cells", "--io-method=all"]
    for name, size in options.size.items():
        if isinstance(size, tuple):
            arguments.append(f"--pgaio-size={name}={','.join(map(str, size))}")
    with redirect_stdout(output := io.StringIO()), redirect_stderr(output):
        pytest.main(arguments, [Collector()])
    if not plans:
        raise PgaioError(f"cannot list the suite's gates:\n{tail(output.getvalue())}")
    return plans

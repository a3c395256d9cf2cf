"""Where a run finds PostgreSQL's tests, and which of them become its gates."""

import shutil
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from ..builds.build import Build
from ..hosts.host import Variant
from ..patch.coverage import Coverage
from ..record.gate import REFERENCE, SUBJECT
from ..regress.assignment import Assignment, assign
from ..regress.tree import CORE, SqlTest, export_tests, read_tests
from ..servers.settings import Setup
from ..system.errors import PgaioError
from .context import Context

NOT_TRIED = "PostgreSQL's own tests were not tried on the changed code that no gate ran"
NO_TREE = "there is no source tree with them; name one with --pgaio-tests"


def tests_of_run(context: Context) -> list[SqlTest]:
    """Those of the tree that the options name, or else of the source under test."""
    if named := context.options.tests:
        if tests := read_tests(named):
            return tests
        raise PgaioError(
            f"--pgaio-tests: {named} has no {CORE}/sql; expected the top of PostgreSQL's source"
        )
    if not context.source:
        return []
    folder = Path(tempfile.mkdtemp(prefix="pgaio-tests-"))
    context.stack.callback(shutil.rmtree, folder, ignore_errors=True)
    export_tests(context.source.patched, folder)
    return read_tests(folder)


def assignments(
    context: Context,
    reference: Build,
    setup: Setup,
    coverage: Coverage,
    selected: Sequence[SqlTest],
    named: Collection[SqlTest],
    watch: Callable[[str], None],
) -> tuple[dict[SqlTest, Assignment], list[str]]:
    """With notes for the run. No server starts if all changed code has run, and none is named."""
    addresses, host = coverage.changes.addresses, context.hosts.local
    # Beside changed lines, the functions that only share a structure with them ask for no test.
    places = [place for place in addresses if place.line] or addresses
    wanted = {place: addresses[place] for place in places if named or place not in coverage.ran}
    if not wanted:
        return {}, []
    if not selected:
        return {}, [f"{NOT_TRIED}: {NO_TREE}"]
    if not (context.subject.bindir / "psql").is_file():
        return {}, [f"{NOT_TRIED}: the build under test has no psql"]
    builds = {SUBJECT: context.subject, REFERENCE: reference}
    if cause := next(
        filter(None, (host.unavailable(b, setup.method) for b in builds.values())), ""
    ):
        return {}, [f"{NOT_TRIED}: {setup} is unavailable: {cause}"]
    sides = [
        Variant(n, n, b, setup, selected[0], "regress", timed=False) for n, b in builds.items()
    ]
    coverage.add({})  # If they reach nothing, that too is known.
    return assign(host, sides, wanted, selected, named, watch)

"""Plants changes in a copy of PostgreSQL 18, and runs only the gates of its own tests on each.

python benchmarks/regress.py SOURCE_TREE
python benchmarks/regress.py GIT_CHECKOUT --revision REL_18_STABLE --only executor --runs 5
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from plants import Plant, before, git, own_copy, plant, planting_parser

from pytest_pgaio.cli.common import suite_command
from pytest_pgaio.record.run_record import RunRecord, read_record

NESTED_PATH = "JsonTableResetRowPattern(planstate, parent->current.value);"
CHANGES = {
    # Two harmless edits.
    "executor": before(
        "executor/nodeLimit.c",
        "\t\t\trecompute_limits(node);",
        '\t\t\tif (node->position < 0)\n\t\t\t\telog(ERROR, "bad position");',
        0,
    ),
    "planner": before(
        "optimizer/path/joinpath.c",
        "\textra.restrictlist = restrictlist;",
        '\tif (outerrel == innerrel)\n\t\telog(ERROR, "cannot join a relation to itself");',
        0,
    ),
    "json-path-again": Plant(
        "utils/adt/jsonpath_exec.c",
        f"\t\t\t{NESTED_PATH}",
        f"\t\t\tfor (int i = 0; i < 4; i++) {NESTED_PATH}",
        1,
        "sqljson_jsontable",
        r"jsonpath_exec\.c:\d+",
    ),
}


def spread(run: RunRecord) -> str:
    """On a harmless edit, this is how well statements repeat."""
    judged = [each for gate in run.gates for each in gate.statements if each.outcome]
    if not judged:
        return "no statement was judged"
    shares = sorted(abs(each.after / each.before - 1) for each in judged)
    most = max(abs(each.after - each.before) for each in judged)
    return (
        f"{len(judged)} statements moved by {shares[len(shares) // 2]:.2%} in the median, and at "
        f"most by {shares[-1]:.2%} and {most:,.0f} instructions"
    )


def run_once(name: str, change: Plant, tree: Path, output: Path) -> bool:
    """Prints what it found, and returns whether that is as expected."""
    record = Path(f"{output}.json")
    record.unlink(missing_ok=True)
    command = suite_command({"source": tree, "json": record, "gate": "regress"})
    with open(f"{output}.log", "w") as log:
        code = subprocess.run(command, stdout=log, stderr=log).returncode
    if not record.exists():
        sys.exit(f"{name}: no gate ran; see {output}.log")
    run = read_record(record)
    said = any(change.gates in g.name and re.search(change.says, g.message) for g in run.gates)
    expected = code == change.exit_code and said
    lines = f"{run.patch.ran} of {run.patch.changed} lines" if run.patch else "no lines"
    print(
        f"{name}: exit {code} in {run.seconds:.0f} s; {lines}{'' if expected else '; UNEXPECTED'}"
    )
    for line in (spread(run), *(f"{gate.name}: {gate.message}" for gate in run.gates)):
        print(f"    {line}", flush=True)
    return expected


def main() -> int:
    parser = planting_parser(__doc__, CHANGES)
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    as_expected = True
    with tempfile.TemporaryDirectory() as scratch:
        tree = own_copy(given.source, given.revision, Path(scratch))
        for name in given.only or CHANGES:
            git(tree, "checkout", "--quiet", ".")
            plant(tree, CHANGES[name])
            for number in range(given.runs):
                output = given.output / f"regress-{name}-{number + 1}"
                as_expected &= run_once(name, CHANGES[name], tree, output)
    return 0 if as_expected else 1


if __name__ == "__main__":
    sys.exit(main())

"""Every sample as a row."""

import csv
import io

from ..record.run_record import RunRecord

COLUMNS = ("gate", "verdict", "role", "side", "build", "round", "ran first", "cost, s", "unit")


def render(run: RunRecord) -> str:
    rows = []
    for gate in run.gates:
        for role, side in gate.sides.items():
            for sample in side.samples:
                number = sample.round
                first = gate.first[number - 1] == role if 0 < number <= len(gate.first) else ""
                known = (gate.name, gate.verdict, role, side.label, side.build, number, first)
                row = dict(zip(COLUMNS, (*known, sample.cost, gate.unit), strict=True))
                row |= {f"metric {name}": value for name, value in sample.metrics.items()}
                row |= {f"phase {name}, s": value for name, value in sample.phases.items()}
                rows.append({name: _as_text(value) for name, value in row.items()})
    output = io.StringIO()
    writer = csv.DictWriter(output, list(dict.fromkeys([*COLUMNS, *(k for r in rows for k in r)])))
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value

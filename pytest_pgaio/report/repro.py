"""A run's first failure as a script, so that the patch's author can see it with psql alone."""

from ..record.gate import GateRecord, Recipe
from ..record.run_record import RunRecord
from . import explain, facts, text, verdict

DATABASE = "pgaio_repro"
_ONLY_OURS = ("listen_addresses", "unix_socket_permissions", "port")
_IO = (
    "SELECT pg_stat_force_next_flush() \\gset\n"
    "SELECT {columns}\n  FROM pg_stat_io WHERE object <> 'wal'"
)
_COLUMNS = ("reads", "read_bytes", "hits", "writes", "extends")


def script(run: RunRecord) -> str:
    """A failure that is plain SQL goes before one that is not, such as recovery."""
    failed = (gate for gate in run.gates if gate.verdict in ("fail", "error"))
    gates = [gate for group in explain.worst_by_cause(failed) for gate in group]
    for gate in gates:
        if gate.recipe and gate.recipe.work:
            return _of_gate(run, gate, gate.recipe)
    search = run.search or run.worst_case
    if found := next((found for found in (search.found if search else ()) if found.fails), None):
        return found.script
    said = [
        f"{gate.name}: {facts.first_line(gate.message)}. {gate.recipe.text if gate.recipe else ''}"
        for gate in gates
    ]
    return _comment(verdict.verdict_line(run), "No failure can be repeated with psql alone.", *said)


def _of_gate(run: RunRecord, gate: GateRecord, recipe: Recipe) -> str:
    settings = {n: v for n, v in facts.settings(run, gate).items() if n not in _ONLY_OURS}
    before = ", ".join(f"sum({name}) AS {name}" for name in _COLUMNS)
    since = ", ".join(f"sum({name}) - :{name} AS {name}" for name in _COLUMNS)
    heading = _comment(
        f"{gate.name}: {facts.first_line(gate.message)}",
        recipe.text,
        f"Run it on each build with psql -Xf, as a superuser. It replaces the database {DATABASE}. "
        "With -v pause=1 it waits before the statement, so that perf can be attached. "
        "The server had these lines in postgresql.conf:",
        *(f"{name} = {_quoted(value)}" for name, value in settings.items()),
    )
    lines = [
        "\\set ON_ERROR_STOP on",
        f"DROP DATABASE IF EXISTS {DATABASE};\nCREATE DATABASE {DATABASE};\n\\connect {DATABASE}",
        recipe.setup,
        f"{_IO.format(columns=before)} \\gset",
        "SELECT pg_backend_pid();",
        "\\if :{?pause}\n\\prompt 'Press Enter to go on. ' pause\n\\endif",
        f"\\timing on\n{recipe.work}\n\\timing off",
        f"{_IO.format(columns=since)};",
    ]
    return heading + "\n".join(lines) + "\n"


def _quoted(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _comment(*paragraphs: str) -> str:
    wrapped = (text.wrap(one, first="-- ", rest="--   ") for one in paragraphs if one)
    return "".join(f"{line}\n" for lines in wrapped for line in lines)

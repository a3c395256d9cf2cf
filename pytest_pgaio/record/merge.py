"""Joining the records of a run's shards into one."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from ..system.errors import PgaioError
from .build import BuildInfo
from .gate import REGRESS
from .patch import Patch
from .run_record import RunRecord


def merge(records: Sequence[tuple[Path, RunRecord]]) -> RunRecord:
    """Every shard judged at the whole run's share, so the whole-run error bound holds."""
    first_path, first = records[0]
    shards: dict[int, Path] = {}
    for path, record in records:
        if not record.shard:
            raise PgaioError(f"{path} is not a shard; run with --pgaio-shard=I/N")
        for what, value in _identity(record).items():
            if value != _identity(first)[what]:
                raise PgaioError(f"{path} is from another {what} than {first_path}")
        for flag in sorted({*record.options, *first.options}):
            ours, theirs = (run.options.get(flag, "not given") for run in (record, first))
            if ours != theirs:
                raise PgaioError(
                    f"the shards differ in {flag}: {ours} in {path}, and {theirs} in {first_path}"
                )
        if not record.finished:
            raise PgaioError(f"shard {record.shard.index} did not finish ({path}); run it again")
        if other := shards.get(record.shard.index):
            raise PgaioError(f"shard {record.shard.index} is doubled: {other} and {path}")
        shards[record.shard.index] = path
    assert first.shard
    if missing := [str(n) for n in range(1, first.shard.count + 1) if n not in shards]:
        raise PgaioError(f"shard {', '.join(missing)} of {first.shard.count} is missing")
    gates = [gate for _, record in records for gate in record.gates]
    # Which of PostgreSQL's tests become gates is not known in advance.
    seen = Counter(gate.name for gate in gates if gate.kind != REGRESS)
    planned = Counter(first.shard.all_gates)
    if odd := (seen - planned) + (planned - seen):
        raise PgaioError(f"the shards did not run each gate once: {', '.join(odd)}")
    order = {name: place for place, name in enumerate(first.shard.all_gates)}
    parts = [record for _, record in records]
    references = {build.digest: build for part in parts for build in part.references}
    machines = sorted({part.machine.testbed for part in parts})
    notes = [note for part in parts for note in part.notes]
    if len(machines) > 1:
        notes.append(f"the shards ran on {len(machines)} testbeds: {machines}")
    patches = [part.patch for part in parts if part.patch]
    changes = {
        "patch": reduce(Patch.joined, patches) if patches else None,
        "shard": None,
        "gates": sorted(gates, key=lambda gate: order.get(gate.name, len(order))),
        "references": list(references.values()),
        "unavailable": {key: why for part in parts for key, why in part.unavailable.items()},
        "delays": list({delay.asked: delay for part in parts for delay in part.delays}.values()),
        "notes": list(dict.fromkeys(notes)),
        "other_failures": sum(part.other_failures for part in parts),
        "seconds": sum(part.seconds for part in parts),
    }
    return first.model_copy(update=changes)


def _build(build: BuildInfo) -> object:
    """Runners compile for themselves, and their images need not give the very same bytes."""
    return (build.commit, build.options) if build.commit and not build.modified else build.digest


def _identity(record: RunRecord) -> dict[str, object]:
    return {
        "build": _build(record.subject),
        "reference build": record.reference_requested and list(map(_build, record.references)),
        "profile": (record.profile, record.storage, record.latency, record.memory_cap_mb),
        "kind of run": (record.updating, record.strict, record.absolute),
        "release of pytest-pgaio": record.tool,
        "selection of gates": (
            record.share,
            record.shard and (record.shard.count, record.shard.all_gates),
        ),
    }

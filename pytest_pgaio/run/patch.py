"""What a run of gates makes of its patch: which gates join it, and which go first."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from ..patch.changes import Changes
from ..record.gate_id import for_gate
from ..servers.settings import Setup
from ..workloads.paths import CODE_PATHS
from .case import GateCase
from .context import Context
from .plan import Plan
from .stored import baselines_of_run


def changes_of_run(context: Context, root: Path, gates: Collection[str]) -> Changes | None:
    """Against the reference that the options name, or else the build of the newest baselines."""
    options, reference = context.options, context.reference
    if options.server:
        return None
    if not (reference or options.reference or options.update_baselines):
        baselines = baselines_of_run(context, root, gates)
        reference = baselines.reference_for(None).build
    if not reference:
        return None
    changes = context.changes_since(reference)
    # One folder that is named for both sides is a deliberate test of the machine's noise.
    folders = options.bindir, Path(options.reference or "").expanduser()
    is_twin = options.reference and len({f and f.resolve() for f in folders}) == 1
    return replace(
        changes,
        same_code=changes.same_code and bool(context.reference) and not is_twin,
        unreadable=changes.unreadable
        and not for_gate(dict.fromkeys(options.without, True), "instructions"),
    )


def usual_setup(setups: Sequence[Setup]) -> Setup:
    """For code that is the same under every method."""
    return next((setup for setup in setups if setup.method == "worker"), setups[0])


def joins(plan: Plan, files: Collection[str], usual_method: str) -> bool:
    """Whether a cell outside the profile is known to run one of these changed files."""
    sources: tuple[str, ...] = getattr(plan.workload, "sources", ())
    if sources:
        changed = any(_matches(file, pattern) for file in files for pattern in sources)
        return changed and plan.setup.method == usual_method
    own_file = f"src/backend/storage/aio/method_{plan.setup.method}.c"
    return any(_matches(file, own_file) for file in files)


def runs_changed_code(timed: GateCase, cases: Iterable[GateCase]) -> bool:
    """Whether the instruction gates of its code paths did."""
    ran = timed.coverage.gates if timed.coverage else ()
    paths = [CODE_PATHS[name] for name in timed.plan.workload.code_paths()]
    return any(case.name in ran and case.plan.workload in paths for case in cases)


def _matches(file: str, pattern: str) -> bool:
    """Of some builds' files only the last name is known. Many start like their folder's."""
    if "/" in file:
        return fnmatchcase(file, pattern)
    path = PurePath(pattern)
    return fnmatchcase(file, f"{path.parent.name[:3]}*" if path.name == "*" else path.name)

"""What a run says of its patch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ..record.patch import Patch

MOST_NAMED = 3


def patch_sentence(patch: Patch) -> str:
    return "; ".join(_clauses(patch))


def patch_steps(patch: Patch, cause: str) -> list[str]:
    """What to do about a run that its patch has left undecided."""
    if cause == "patch unknown":
        return [
            "Build both sides alike and do not strip them, as --pgaio-source does. To compare two "
            "toolchains on purpose, give --pgaio-without=instructions."
        ]
    if cause not in ("same code", "patch not run"):
        return []
    if options := sorted({part.option for part in patch.not_compiled if part.is_feature}):
        given = " ".join(f"--meson {option}" for option in options)
        return [f"Compile the changed code with {given} (for gates, --pgaio-meson)."]
    if cause == "same code":
        return ["Check that the base is the commit before the patch, and that the patch was built."]
    return [
        "Write a gate of your own whose workload runs the changed code, or let `pgaio search` "
        "look for a case that does."
    ]


def not_compiled(patch: Patch) -> list[str]:
    """One line for each cause."""
    causes = defaultdict(list)
    for part in patch.not_compiled:
        cause = f"the meson option {part.option}" if part.option else part.needs
        causes[cause].append(f"{PurePath(part.file).name} ({part.lines:,})")
    return [
        f"changed lines that were not compiled, in {_some(files)}: they need {cause}"
        for cause, files in causes.items()
    ]


def _clauses(patch: Patch) -> Iterator[str]:
    if patch.unknown:
        yield f"which changed code ran cannot be known: {patch.unknown}"
        return
    if not (patch.storage_changed or patch.data or any(p.storage for p in patch.not_compiled)):
        yield "no storage code changed"
    if patch.changed:
        text = f"ran {patch.ran:,} of {patch.changed:,} changed {patch.unit}"
        others = (
            f" and {patch.functions_ran:,} of {patch.functions_changed:,} other changed functions"
        )
        yield text + others if patch.functions_changed else text
    if patch.storage_changed and patch.not_run:
        names = [f"{p.function} ({p.lines:,})" if p.lines else p.function for p in patch.not_run]
        yield f"not run: {_some(names)}"
    if patch.data:
        yield f"changed data: {_some(patch.data)}"
    if lines := sum(part.lines for part in patch.not_compiled):
        yield f"{lines:,} changed {'line was' if lines == 1 else 'lines were'} not compiled"


def _some(names: Sequence[str]) -> str:
    return ", ".join([*names[:MOST_NAMED], *(["..."] if len(names) > MOST_NAMED else [])])

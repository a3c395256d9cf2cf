"""Which of a patch's changed code the instruction gates ran."""

from collections.abc import Iterable
from typing import Literal

from pydantic import NonNegativeInt

from ..system.files import Model
from .build import Commit


class Series(Model):
    """Patch files, and what they were applied to."""

    patches: list[str]
    """The subject of each, or else its file's name."""
    base: Commit | None = None
    """None for a folder that is no checkout."""
    base_title: str
    chosen_by: str = ""


class NotRun(Model):
    file: str
    function: str
    lines: NonNegativeInt
    """How many of its changed lines; 0 where the unit is functions."""
    numbers: list[int] = []
    """Which lines, by which the records of shards are joined."""
    storage: bool = False

    @property
    def size(self) -> int:
        """In the patch's unit."""
        return self.lines or 1


class DiffLine(Model):
    number: int | None
    """In the new file. None for a removed line or a gap between hunks."""
    text: str
    state: Literal["context", "removed", "gap", "no code", "error only", "ran", "not run"]
    instructions: NonNegativeInt = 0
    """Its own, in all the gates together."""

    def having_run(self, instructions: int) -> "DiffLine":
        total = self.instructions + instructions
        return self.model_copy(update={"state": "ran", "instructions": total})


class Patch(Model):
    unit: Literal["lines", "functions"]
    changed: NonNegativeInt = 0
    """Without what has no code, or only reports an error."""
    ran: NonNegativeInt = 0
    not_run: list[NotRun] = []
    """The largest first."""
    storage_changed: NonNegativeInt = 0
    storage_ran: NonNegativeInt = 0
    """The same two figures for storage code alone."""
    unknown: str = ""
    """Why none of this can be known, as for a stripped build."""
    diff: dict[str, list[DiffLine]] = {}
    """By file."""

    def with_not_run(self, not_run: Iterable[NotRun]) -> "Patch":
        """All else that was changed has run."""
        rest = sorted(not_run, key=lambda part: (-part.lines, not part.storage, part.function))
        ran = self.changed - sum(part.size for part in rest)
        storage_ran = self.storage_changed - sum(part.size for part in rest if part.storage)
        return self.model_copy(update={"not_run": rest, "ran": ran, "storage_ran": storage_ran})

    def joined(self, other: "Patch") -> "Patch":
        """What either of two shards ran."""
        if self.unknown or other.unknown:
            return other if self.unknown else self
        theirs = {(part.file, part.function): part.numbers for part in other.not_run}
        rest = []
        for part in (part for part in self.not_run if (part.file, part.function) in theirs):
            numbers = sorted({*part.numbers} & {*theirs[part.file, part.function]})
            if numbers or not part.lines:
                rest.append(part.model_copy(update={"numbers": numbers, "lines": len(numbers)}))
        diff = {}
        for file, rows in self.diff.items():
            ran = {row.number: row for row in other.diff.get(file, ()) if row.state == "ran"}
            diff[file] = [
                row.having_run(ran[row.number].instructions) if row.number in ran else row
                for row in rows
            ]
        return self.with_not_run(rest).model_copy(update={"diff": diff})

"""Which of a patch's changed code the instruction gates ran."""

from collections.abc import Iterable
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from ..system.files import Model
from .build import Commit
from .counts import Change


class Series(Model):
    """Patch files, and what they were applied to."""

    patches: list[str]
    """The subject of each, or else its file's name."""
    base: Commit | None = None
    """None for a folder that is no checkout."""
    base_title: str
    chosen_by: str = ""


class Step(Model):
    """What one patch of a series did to a count, against the patches before it."""

    first: PositiveInt
    last: PositiveInt
    """From 1. They differ where the patches before the last did not build without it."""
    title: str
    change: Change


class Trial(Model):
    """Some exact gates with another value of a new setting, against the reference."""

    value: str
    gates: NonNegativeInt
    more_ran: NonNegativeInt
    """The changed lines and functions that ran only with it."""
    changes: dict[str, list[Change]] = {}
    """By gate, where any count moved."""
    fault: str = ""


class NewSetting(Model):
    name: str
    type: str
    """As `vartype` in pg_settings."""
    default: str
    values: list[str] = []
    """Of a boolean or an enum."""
    tried: list[Trial] = []


class NotRun(Model):
    file: str
    function: str
    lines: NonNegativeInt
    """How many of its changed lines; 0 for a whole function."""
    numbers: list[int] = []
    """Which lines, by which the records of shards are joined."""
    storage: bool = False
    """Whether it counts among the patch's storage code."""

    @property
    def size(self) -> int:
        return self.lines or 1

    @property
    def key(self) -> tuple[str, str, bool]:
        return self.file, self.function, bool(self.lines)


class NotCompiled(Model):
    """Changed lines that the build left out."""

    file: str
    lines: NonNegativeInt
    needs: str
    """The preprocessor's condition, or the feature that the whole file belongs to."""
    option: str = ""
    """The meson option that would compile them, as `NAME=VALUE`."""
    storage: bool = False

    @property
    def is_feature(self) -> bool:
        """Not code for debugging or for another system, which no run here is about."""
        return bool(self.option) and not self.option.startswith(("cassert", "c_args", "injection"))


class DiffLine(Model):
    number: int | None
    """In the new file. None for a removed line or a gap between hunks."""
    text: str
    state: Literal[
        "context", "removed", "gap", "no code", "not compiled", "error only", "ran", "not run"
    ]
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
    functions_changed: NonNegativeInt = 0
    functions_ran: NonNegativeInt = 0
    """Beside lines, the functions whose code differs with no changed line, as by a macro."""
    not_run: list[NotRun] = []
    """The largest first."""
    storage_changed: NonNegativeInt = 0
    storage_ran: NonNegativeInt = 0
    """The same two figures for storage code alone: its lines, or else its functions."""
    data: list[str] = []
    """The variables and the files in share/ that differ."""
    not_compiled: list[NotCompiled] = []
    settings: list[NewSetting] = []
    """Those that it adds."""
    same_code: bool = False
    """Two builds were asked for, and they are the same but for the numbers of lines."""
    unknown: str = ""
    """Why none of this can be known, as for a stripped build."""
    unreadable: bool = False
    """It is unknown by a fault of the builds, which their maker can put right."""
    diff: dict[str, list[DiffLine]] = {}
    """By file."""

    def with_not_run(self, not_run: Iterable[NotRun]) -> "Patch":
        """All else that was changed has run."""
        rest = sorted(not_run, key=lambda part: (-part.lines, not part.storage, part.function))
        whole = sum(not part.lines for part in rest) if self.unit == "lines" else 0
        ran = self.changed - sum(part.size for part in rest) + whole
        storage_ran = self.storage_changed - sum(part.size for part in rest if part.storage)
        figures = {"functions_ran": self.functions_changed - whole, "storage_ran": storage_ran}
        return self.model_copy(update={"not_run": rest, "ran": ran, **figures})

    @property
    def storage_missed(self) -> bool:
        """Whether it changes storage code, and none of that ran."""
        left_out = any(part.storage and part.is_feature for part in self.not_compiled)
        return (
            bool(self.storage_changed or (left_out and not self.unknown)) and not self.storage_ran
        )

    def joined(self, other: "Patch") -> "Patch":
        """What either of two shards ran."""
        if self.unknown or other.unknown:
            return other if self.unknown else self
        theirs = {part.key: part.numbers for part in other.not_run}
        rest = []
        for part in (part for part in self.not_run if part.key in theirs):
            numbers = sorted({*part.numbers} & {*theirs[part.key]})
            if numbers or not part.lines:
                rest.append(part.model_copy(update={"numbers": numbers, "lines": len(numbers)}))
        diff = {}
        for file, rows in self.diff.items():
            ran = {row.number: row for row in other.diff.get(file, ()) if row.state == "ran"}
            diff[file] = [
                row.having_run(ran[row.number].instructions) if row.number in ran else row
                for row in rows
            ]
        tried = {setting.name: setting.tried for setting in other.settings}
        settings = [
            setting.model_copy(update={"tried": setting.tried + tried.get(setting.name, [])})
            for setting in self.settings
        ]
        return self.with_not_run(rest).model_copy(update={"diff": diff, "settings": settings})

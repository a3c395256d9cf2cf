"""Which of a patch's changed code the instruction gates ran."""

from typing import Literal

from pydantic import NonNegativeInt

from ..system.files import Model


class NotRun(Model):
    file: str
    function: str
    lines: NonNegativeInt
    """How many of its changed lines; 0 where the unit is functions."""


class DiffLine(Model):
    number: int | None
    """In the new file. None for a removed line or a gap between hunks."""
    text: str
    state: Literal["context", "removed", "gap", "no code", "error only", "ran", "not run"]
    instructions: NonNegativeInt = 0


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

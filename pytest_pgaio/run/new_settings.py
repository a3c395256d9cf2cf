"""The settings that a patch adds, and what their other values do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from ..builds.build import Build
from ..patch.changes import Changes
from ..patch.coverage import Coverage
from ..record.patch import NewSetting, Trial
from ..servers.settings import Setup
from .case import GateCase
from .context import Context
from .kinds import INSTRUCTIONS
from .recount import Recount, moved

MOST_SECONDS = 120
"""After which no further value is begun."""
_TABLES = "ConfigureNames"
_SETTINGS = """
    SELECT lower(name), vartype, coalesce(boot_val, ''), coalesce(enumvals, '{}')
    FROM pg_settings WHERE context <> 'internal' ORDER BY name
"""


def new_settings(context: Context, changes: Changes, reference: Build) -> list[NewSetting]:
    """Only a running server gives an enum's values, and lists the settings for developers."""

    def of(build: Build) -> list[NewSetting]:
        with context.hosts.local.throwaway(build, Setup("sync"), {}) as server:
            rows = server.sql(_SETTINGS)
        return [
            NewSetting(name=name, type=kind, default=default, values=_values(kind, values))
            for name, kind, default, values in rows
        ]

    is_listed = changes.unreadable and context.subject.settings - reference.settings
    if not (is_listed or any(name.startswith(_TABLES) for name in changes.data)):
        return []
    known = {setting.name for setting in of(reference)}
    return [setting for setting in of(context.subject) if setting.name not in known]


def try_settings(
    context: Context,
    settings: Sequence[NewSetting],
    coverage: Coverage,
    cases: Mapping[str, GateCase],
    recount: Recount,
) -> None:
    """Fills in `tried`. What runs then is kept apart: the verdict is about the defaults."""
    not_run = coverage.changes.places - coverage.ran.keys()
    chosen = _chosen(cases, coverage) if not_run else {}
    values = (
        (setting, value)
        for setting in settings
        for value in setting.values
        if chosen and value != setting.default and setting.name not in context.settings
    )
    end = recount.run.clock() + MOST_SECONDS
    for setting, value in takewhile(lambda _: recount.run.clock() < end, values):
        context.say(f"some changed code did not run, so trying {setting.name}={value}")
        own = Coverage(coverage.changes)
        trying = partial(replace, coverage=own, trying={setting.name: value})
        gates = recount({key: trying(case) for key, case in chosen.items()}, setting.name)
        faults = [g.fault.text for g in gates.values() if g.fault and g.verdict != "skipped"]
        trial = Trial(
            value=value,
            gates=sum(bool(gate.counted) for gate in gates.values()),
            more_ran=len(not_run & own.ran.keys()),
            changes={chosen[key].name: moved(gate) for key, gate in gates.items() if moved(gate)},
            fault=faults[0] if faults else "",
        )
        setting.tried.append(trial)


def _values(kind: str, listed: list[str]) -> list[str]:
    return ["off", "on"] if kind == "bool" else listed


def _chosen(cases: Mapping[str, GateCase], coverage: Coverage) -> dict[str, GateCase]:
    """A gate that ran changed code has most likely come to the test of the setting."""
    counting = {key: case for key, case in cases.items() if case.plan.kind == INSTRUCTIONS.name}
    near = {key: case for key, case in counting.items() if case.name in coverage.gates}
    return near or counting

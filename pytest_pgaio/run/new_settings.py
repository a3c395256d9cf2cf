"""The settings that a patch adds, and what their other values do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..builds.build import Build
from ..patch.changes import Changes
from ..patch.coverage import Coverage
from ..record.patch import NewSetting, Trial
from ..servers.settings import Setup, has_setting, validate
from ..system.errors import PgaioError
from .case import GateCase
from .context import Context
from .kinds import COUNTER, INSTRUCTIONS
from .plan import Plan
from .recount import Recount, moved

Varied = Mapping[str, Sequence[str]]
"""The values that the user asks for, by setting."""

MOST_SECONDS = 120
"""After which no further value is begun, unless the user asked for it."""
_TABLES = "ConfigureNames"
_SETTINGS = """
    SELECT lower(name), vartype, coalesce(boot_val, ''), coalesce(enumvals, '{}')
    FROM pg_settings WHERE context <> 'internal' ORDER BY name
"""


def check_varied(context: Context, varied: Varied, plans: Sequence[Plan]) -> None:
    if varied and not any(plan.kind in (INSTRUCTIONS.name, COUNTER.name) for plan in plans):
        raise PgaioError(
            "--vary counts instruction and counter gates, and these options leave none; to time "
            "a setting's values, use pgaio compare --vary"
        )
    for name, values in varied.items():
        if not context.reference or has_setting(context.reference, name):
            raise PgaioError(
                f"--vary {name}: the patch does not add this setting; give both sides one value "
                "with --set, or vary it with pgaio compare"
            )
        if name in context.options.set:
            raise PgaioError(f"{name} is given by both --set and --vary; leave out one")
        for value in values:
            validate([context.reference, context.subject], {name: value})


def new_settings(
    context: Context, changes: Changes, reference: Build, varied: Varied
) -> list[NewSetting]:
    """Only a running server gives an enum's values, and lists the settings for developers."""

    def of(build: Build) -> list[NewSetting]:
        with context.hosts.local.throwaway(build, Setup("sync"), {}) as server:
            rows = server.sql(_SETTINGS)
        return [
            NewSetting(name=name, type=kind, default=default, values=_values(kind, values))
            for name, kind, default, values in rows
        ]

    is_listed = changes.unreadable and context.subject.settings - reference.settings
    if not (varied or is_listed or any(name.startswith(_TABLES) for name in changes.data)):
        return []
    known = {setting.name for setting in of(reference)}
    return [setting for setting in of(context.subject) if setting.name not in known]


def try_settings(
    context: Context,
    settings: Sequence[NewSetting],
    varied: Varied,
    coverage: Coverage,
    cases: Mapping[str, GateCase],
    recount: Recount,
) -> None:
    """Fills in `tried`. What runs then is kept apart: the verdict is about the defaults."""
    not_run = coverage.changes.places - coverage.ran.keys()

    def attempt(setting: NewSetting, value: str, chosen: Mapping[str, GateCase]) -> None:
        context.say(f"trying the patch's setting {setting.name}={value}")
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

    near = _near(cases, coverage)
    counters = {key: case for key, case in cases.items() if case.plan.kind == COUNTER.name}
    end = recount.run.clock() + MOST_SECONDS
    for setting in settings:
        for value in varied.get(setting.name, setting.values):
            if value == setting.default:
                continue
            wanted = near and not_run and setting.name not in context.settings
            if setting.name in varied:
                attempt(setting, value, near | counters)
            elif wanted and recount.run.clock() < end:
                attempt(setting, value, near)


def _values(kind: str, listed: list[str]) -> list[str]:
    return ["off", "on"] if kind == "bool" else listed


def _near(cases: Mapping[str, GateCase], coverage: Coverage) -> dict[str, GateCase]:
    """A gate that ran changed code has most likely come to the test of the setting."""
    counting = {key: case for key, case in cases.items() if case.plan.kind == INSTRUCTIONS.name}
    near = {key: case for key, case in counting.items() if case.name in coverage.gates}
    return near or counting

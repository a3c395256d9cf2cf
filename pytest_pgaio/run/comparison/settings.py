"""The server settings that a comparison varies."""

import re
from collections.abc import Iterator, Sequence

from ...builds.build import ask
from ...builds.select import Choice
from ...servers.settings import COMMON, has_setting, validate
from ...system.errors import PgaioError
from ..context import Context
from .grid import Axes

_IN_THE_BACKGROUND = re.compile(r"autovacuum\w*|checkpoint_\w+|m(ax|in)_wal_size|bgwriter_\w+")
_CLOCKS = {"autovacuum": "autovacuum_naptime", "checkpoint": "checkpoint_timeout"}


def check_duration(varied: Axes, duration: int) -> None:
    """Short samples would end before a background process acts, and so show no difference."""
    slow = next(filter(_IN_THE_BACKGROUND.fullmatch, varied), None)
    if slow and not duration:
        raise PgaioError(
            f"--vary {slow}: a sample of 0.2 s ends before this setting has any effect; give "
            "--duration SECONDS, long enough for several runs of autovacuum or checkpoints"
        )


def doubts(context: Context, varied: Axes, duration: int) -> Iterator[str]:
    """A note for each varied setting that may well have no effect."""
    yield from context.lacks(context.builds, dict.fromkeys(varied, ""))
    given = [*context.settings.values(), *(value for values in varied.values() for value in values)]
    for library in dict.fromkeys(name.partition(".")[0] for name in varied if "." in name):
        if context.subject.has_module(library) and not any(library in value for value in given):
            yield (
                f"the settings of {library} have no effect until it is loaded, as by "
                f"--set shared_preload_libraries={library}"
            )
    for process, clock in _CLOCKS.items():
        if any(name.startswith(process) for name in varied):
            values = varied.get(clock) or [usual_values(context, {clock: ()})[clock]]
            seconds = min(int(ask(context.subject.bindir, clock, {clock: v})) for v in values)
            if seconds >= duration:
                yield (
                    f"a sample of {duration} s ends before {clock}, {seconds} s, has passed; "
                    f"raise --duration, or lower {clock} with --set"
                )


def check_settings(builds: Sequence[Choice], varied: Axes) -> None:
    """Have every build that has a setting accept each of its values."""
    for name, values in varied.items():
        for value in values:
            validate([choice.build for choice in builds], {name: value})


def usual_values(context: Context, varied: Axes) -> dict[str, str]:
    """What each setting is when it is left alone, as it was typed if it is among the values."""
    usual = {}
    for name, values in varied.items():
        given = {**COMMON, **context.settings}.get(name)
        if "." in name:
            usual[name] = given or ""  # Only a running server knows an extension's settings.
            continue
        bindir = next(b.bindir for b in reversed(context.builds) if has_setting(b, name))
        alone = ask(bindir, name, {name: given} if given else None)
        same = (value for value in values if ask(bindir, name, {name: value}) == alone)
        usual[name] = next(same, alone)
    return usual

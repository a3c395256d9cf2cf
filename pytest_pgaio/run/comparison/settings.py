"""The server settings that a comparison varies."""

from collections.abc import Sequence

from ...builds.build import ask
from ...builds.select import Choice
from ...servers.settings import COMMON, validate
from ..context import Context
from .grid import Axes


def check_settings(context: Context, builds: Sequence[Choice], varied: Axes) -> None:
    """Have every build accept each value."""
    for choice in builds:
        validate(choice.build, context.options.set)
        for name, values in varied.items():
            for value in values:
                validate(choice.build, {name: value})


def usual_values(context: Context, varied: Axes) -> dict[str, str]:
    """What each setting is when it is left alone, as it was typed if it is among the values."""
    bindir, usual = context.subject.bindir, {}
    for name, values in varied.items():
        given = {**COMMON, **context.settings}.get(name)
        if name not in context.subject.settings and "." in name:
            usual[name] = given or ""  # Only a running server knows an extension's settings.
            continue
        alone = ask(bindir, name, {name: given} if given else None)
        same = (value for value in values if ask(bindir, name, {name: value}) == alone)
        usual[name] = next(same, alone)
    return usual

"""Whether the build that a baseline names can serve as the reference."""

from typing import NamedTuple

from ..builds.build import Build, cached
from ..builds.keep import is_same
from ..record.build import BuildInfo
from ..system.cache import Cache


class Implied(NamedTuple):
    build: Build | None = None
    gap: str | None = None
    """What is not being checked."""
    lost: bool = False
    """The build would have served, had it still been in the cache."""


def implied_reference(cache: Cache, stored: BuildInfo, subject: BuildInfo) -> Implied:
    """The kept copy of the baseline's build, or else what is not being checked.

    A baseline file may come from a stranger: it can pick among kept builds, never fetch one.
    """
    if is_same(cache, stored, subject):
        return Implied()
    unchecked = "a slowdown of every method alike is not being checked"
    provisioned = [build.origin == "conda-forge" for build in (stored, subject)]
    if any(provisioned) != all(provisioned) or stored.options != subject.options:
        return Implied(
            gap=f"{unchecked}: the baselines are from {stored}, which was not built like this one; "
            "record them from your base commit, or give --pgaio-reference"
        )
    if build := cached(cache, stored.cache_name):
        changes = {"digest": build.info.digest, "name": "baseline build"}
        return Implied(Build(build.bindir, stored.model_copy(update=changes)))
    if stored.origin == "conda-forge":
        option = f"--pgaio-reference={stored.version}"
    elif stored.commit and not stored.modified:
        option = f"--pgaio-source=YOUR_CHECKOUT --pgaio-reference={stored.commit}"
    else:
        option = "--pgaio-reference=BIN_DIRECTORY_OF_THAT_BUILD"
    return Implied(
        lost=True,
        gap=f"{unchecked}: the copy of the baselines' build, {stored}, is gone from the cache; "
        f"restore it with: pytest --io-method=all {option} "
        "(or do without it: --pgaio-reference=none)",
    )

"""Whether the build that a baseline names can serve as the reference."""

from ..builds.build import Build, BuildInfo, cached
from ..cache import Cache


def implied_reference(
    cache: Cache, stored: BuildInfo, subject: BuildInfo
) -> tuple[Build | None, str | None]:
    """The kept copy of the baseline's build, or else what is not being checked.

    A baseline file may come from a stranger: it can pick among kept builds, never fetch one.
    """
    if stored.cache_name == subject.cache_name:
        return None, None
    unchecked = "a slowdown of every method alike is not being checked"
    provisioned = [build.origin == "conda-forge" for build in (stored, subject)]
    if any(provisioned) != all(provisioned) or stored.options != subject.options:
        return None, (
            f"{unchecked}: the baselines are from {stored}, which was not built like this one; "
            "record them from your base commit, or give --pgaio-reference"
        )
    if (build := cached(cache, stored.cache_name)) and (
        build.info.digest == stored.digest or stored.origin == "conda-forge"
    ):
        return Build(build.bindir, stored.model_copy(update={"digest": build.info.digest})), None
    if stored.origin == "conda-forge":
        option = f"--pgaio-reference={stored.version}"
    elif stored.commit and not stored.modified:
        option = f"--pgaio-source=YOUR_CHECKOUT --pgaio-reference={stored.commit}"
    else:
        option = "--pgaio-reference=BIN_DIRECTORY_OF_THAT_BUILD"
    return None, (
        f"{unchecked}: the copy of the baselines' build, {stored}, is gone from the cache; "
        f"restore it with: pytest --io-method=all {option}"
    )

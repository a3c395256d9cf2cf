"""What identifies a build in run records and baselines."""

import re
from typing import Annotated, Literal

from pydantic import Field

from ..system.files import Model

# A baseline file may come from a stranger, and these reach paths and printed commands.
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
Version = Annotated[str, Field(pattern=r"^[0-9]{1,3}[0-9a-z.]{0,16}$")]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class BuildInfo(Model):
    digest: Digest
    version: Version
    origin: Literal["conda-forge", "source", "installed"]
    options: list[str]
    name: str | None = None
    """What the user called it in this run. Baselines do not keep it."""
    commit: Commit | None = None
    modified: bool = False
    """The working tree differed from `commit`."""
    branch: str | None = None
    commit_time: int | None = None
    """In seconds since 1970."""
    depth: int | None = None
    """How many commits lead up to `commit`, which orders a branch. A shallow clone cannot say."""
    programs_only: bool = Field(default=False, exclude=True)
    """`digest` leaves out share/."""

    @property
    def major(self) -> int:
        return int(re.split(r"\D", self.version)[0])

    @property
    def cache_name(self) -> str:
        return f"conda-forge-{self.version}" if self.origin == "conda-forge" else self.digest

    @property
    def brief(self) -> str:
        return f"{self.name or self.branch or self.version} {self.digest[:8]}"

    def __str__(self) -> str:
        where = f"commit {self.commit[:10]}" if self.commit else self.origin
        if self.modified:
            where += " with uncommitted changes"
        where += f" on {self.branch}" if self.branch else ""
        if self.name and self.name not in (self.branch, self.version):
            where = f"{self.name}, {where}"
        facts = filter(None, (where, " ".join(self.options), self.digest[:8]))
        return f"PostgreSQL {self.version} ({'; '.join(facts)})"

    def warnings(self) -> list[str]:
        flags = [option for option in self.options if option.startswith("-O")]
        faults = []
        if "cassert" in self.options:
            faults.append("has assertions on")
        if not flags or flags[-1] in ("-O0", "-Og"):
            faults.append("is not optimized")
        return [
            f"{self} {fault}, so its timings say little; build with -O2 and without assertions"
            for fault in faults
        ]

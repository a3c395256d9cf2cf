"""Questions about a user's git checkout. Nothing here writes to it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..system.errors import PgaioError
from ..system.process import run

_BASE_BRANCH = re.compile(r"refs/(heads|remotes/[^/]+)/(master|REL_[0-9_]+_STABLE)")
CLOCK_SKEW = 24 * 3600
"""How much older than its parent a commit on a base branch may claim to be, in seconds."""
LONGEST_BRANCH = 1000
"""In commits."""


@dataclass(frozen=True)
class Checkout:
    path: Path

    @classmethod
    def at(cls, path: Path) -> "Checkout":
        try:
            top = Path(cls(path).git("rev-parse", "--show-toplevel"))
        except PgaioError as error:
            cause = " ".join(str(error).split())
            raise PgaioError(f"{path} is not a git checkout: {cause}") from None
        if not (top / "meson.build").is_file():
            raise PgaioError(f"{top} has no meson.build; expected a PostgreSQL checkout")
        return cls(top)

    def git(self, *arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(self.path), *arguments]
        return run(command, timeout=None).removesuffix("\n")

    def commit(self, revision: str) -> str:
        try:
            return self.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except PgaioError:
            raise PgaioError(f"{self.path} has no revision {revision!r}") from None

    def configuration(self, pattern: str) -> list[tuple[str, str]]:
        """The repository's own keys that match, each with its value."""
        rows = (row.partition("\n") for row in self.git("config", "--local", "-lz").split("\0"))
        return [(key, value) for key, _, value in rows if re.search(pattern, key)]

    def is_ancestor(self, commit: str, of: str) -> bool:
        # Asked by name, a partial clone would try to fetch a commit that it lacks.
        return commit in self.git("rev-list", f"--max-count={LONGEST_BRANCH}", of).split()

    def branch(self) -> str | None:
        return self.git("branch", "--show-current") or None

    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def commit_time(self, commit: str) -> int:
        return int(self.git("rev-list", "-1", "--timestamp", commit).split()[0])

    def depth(self, commit: str) -> int | None:
        return None if self.is_shallow() else int(self.git("rev-list", "--count", commit))

    def base_branches(self) -> list[str]:
        """master and the stable branches. On one of them, its remotes stand for it."""
        refs = self.git("for-each-ref", "--format=%(refname)").splitlines()
        matches, branch = list(filter(None, map(_BASE_BRANCH.fullmatch, refs))), self.branch()
        has_remote = any(match[1] != "heads" and match[2] == branch for match in matches)
        own = f"refs/heads/{branch}" if has_remote else None
        return [match[0] for match in matches if match[0] != own]

    def merge_base(self, refs: list[str]) -> tuple[str, str]:
        """The nearest merge base with any of `refs`, and that ref's name."""
        found = []
        for ref in refs:
            with suppress(PgaioError):
                base = self.git("merge-base", "HEAD", ref)
                distance = int(self.git("rev-list", "--count", f"{base}..HEAD"))
                found.append((distance, base, ref.split("/", 2)[2]))
        if not found:
            raise PgaioError(
                f"{self.path} has no merge base with master or a REL_*_STABLE branch; fetch one "
                "(deepen a shallow clone), or give --pgaio-reference"
            )
        return min(found)[1:]

    def may_hide_nearer_base(self, base: str, refs: list[str]) -> bool:
        """Whether a shallow history is cut off above `base`, where a nearer one could lie."""
        if not self.is_shallow():
            return False
        cuts = ("rev-list", "--max-parents=0", f"^{base}")
        if self.git(*cuts, "HEAD"):
            return True
        # A nearer base descends from this one, so a branch that reaches further back has none.
        since = self.commit_time(base) - CLOCK_SKEW
        return any(self.commit_time(cut) >= since for cut in self.git(*cuts, *refs).split())

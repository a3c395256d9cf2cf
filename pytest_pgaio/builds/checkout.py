"""Questions about a user's git checkout. Nothing here writes to it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import PgaioError
from ..process import run

_BASE_BRANCH = re.compile(r"refs/(heads|remotes/[^/]+)/(master|REL_[0-9_]+_STABLE)")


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

    def branch(self) -> str | None:
        return self.git("branch", "--show-current") or None

    def merge_base(self) -> tuple[str, str]:
        """The nearest merge base with master or a stable branch, and that branch's name."""
        branch = self.branch()
        found = []
        for ref in self.git("for-each-ref", "--format=%(refname)").splitlines():
            match = _BASE_BRANCH.fullmatch(ref)
            # The branch's own remote holds the very patch that is under test.
            if match and (match[1] == "heads" or match[2] != branch):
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

"""States of PostgreSQL's source, kept as git trees in a repository of our own."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..system.cache import Cache
from ..system.errors import PgaioError
from ..system.process import run
from .checkout import Checkout

_OWN_CONFIGURATION = {"core.autocrlf": "false", "gc.auto": "0", "maintenance.auto": "false"}
_FETCHING = r"^(remote|url|http|credential)\.|^core\.sshcommand$"
_LEFT_BY_PATCHING = ("*.patch", "*.diff", "*.mbox", "*.eml", "*.patch.gz", "*.orig", "*.rej")


@dataclass(frozen=True)
class Repository:
    """It reads the objects of the user's checkout, and takes all that git has to write."""

    path: Path
    env: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def beside(cls, cache: Cache, checkout: Checkout | None) -> "Repository":
        def make(entry: Path) -> None:
            run(["git", "init", "--quiet", "--bare", entry])

        configuration, env = list(_OWN_CONFIGURATION.items()), {}
        if checkout:
            objects = checkout.path / checkout.git("rev-parse", "--git-path", "objects")
            quoted = str(objects).replace("\\", "\\\\").replace('"', '\\"')
            env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = f'"{quoted}"'
            # A partial clone lacks objects. With its remotes, git fetches them for us instead.
            if checkout.configuration(r"^remote\..*\.promisor$"):
                configuration += checkout.configuration(_FETCHING)
        env["GIT_CONFIG_COUNT"] = str(len(configuration))
        for number, (key, value) in enumerate(configuration):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return cls(cache.get("sources", "git", make), env)

    def git(self, *arguments: str, stdin: str = "", folder: Path | None = None) -> str:
        """`folder` is the working tree, for a command that needs one."""
        env = {**self.env, "GIT_DIR": str(self.path)}
        env |= {"GIT_WORK_TREE": str(folder)} if folder else {}
        command = ["git", "--literal-pathspecs", *arguments]
        output = run(command, env=env, cwd=folder or self.path, stdin=stdin, timeout=None)
        return output.removesuffix("\n")

    def with_index(self, index: Path) -> "Repository":
        return replace(self, env={**self.env, "GIT_INDEX_FILE": str(index)})

    @contextmanager
    def with_empty_index(self) -> Iterator["Repository"]:
        with tempfile.TemporaryDirectory(prefix="pgaio-index-") as scratch:
            yield self.with_index(Path(scratch, "index"))


@dataclass(frozen=True)
class Tree:
    repository: Repository
    id: str
    title: str
    """What progress calls it."""
    facts: Mapping[str, object] = field(default_factory=dict)
    """What a build of it says of its origin: fields of `BuildInfo`."""

    def read(self, path: str) -> str:
        """A file's text, which is empty if there is no such file."""
        if not self.repository.git("ls-tree", self.id, "--", path):
            return ""
        return self.repository.git("cat-file", "blob", f"{self.id}:{path}")

    @property
    def major(self) -> int:
        version = re.search(r"version: '(\d+)", self.read("meson.build"))
        return int(version[1]) if version else 0

    def default_of(self, setting: str) -> str | None:
        sample = self.read("src/backend/utils/misc/postgresql.conf.sample")
        found = re.search(rf"^#{setting} = (\w+)", sample, re.MULTILINE)
        return found[1] if found else None

    def files_changed_since(self, old: "Tree") -> list[str]:
        listed = self.repository.git("diff-tree", "-r", "-z", "--name-only", old.id, self.id)
        return listed.split("\0")[:-1]

    def whole_diff(self, old: "Tree", file: str) -> list[str]:
        """Every line of a file after a space, a plus or a minus. Empty if only spaces differ."""
        command = ("diff-tree", "--text", "--ignore-all-space", "-U1000000", old.id, self.id)
        text = self.repository.git(*command, "--", file).encode(errors="replace").decode()
        rows = text.partition("\n@@")[2].split("\n")[1:]
        return [row or " " for row in rows if not row.startswith("\\")]

    def export(self, folder: Path, paths: Sequence[str], without: str) -> None:
        """Write the files under `paths` in which the expression `without` finds nothing."""
        listed = self.repository.git("ls-tree", "-r", "-z", "--name-only", self.id, "--", *paths)
        names = (name for name in listed.split("\0")[:-1] if not re.search(without, name))
        with self.repository.with_empty_index() as repository:
            repository.git("read-tree", self.id)
            files = "".join(f"{name}\0" for name in names)
            repository.git("checkout-index", "-z", "--stdin", stdin=files, folder=folder)

    def check_out(self, folder: Path, index: Path) -> None:
        """Only files that differ from those in `index` are written. The caller locks both."""
        Path(f"{index}.lock").unlink(missing_ok=True)  # Left by an interrupted run.
        repository = self.repository.with_index(index)
        # In a restored cache every file has a new inode. Unless git first compares their contents,
        # it writes them all again, and ninja then compiles them all.
        with suppress(PgaioError):
            repository.git("update-index", "-q", "--refresh", folder=folder)
        repository.git("read-tree", "--reset", "-u", self.id, folder=folder)


def committed_tree(cache: Cache, checkout: Checkout, revision: str) -> Tree:
    commit, repository = checkout.commit(revision), Repository.beside(cache, checkout)
    facts = {
        "commit": commit,
        "commit_time": checkout.commit_time(commit),
        "depth": checkout.depth(commit),
    }
    tree = repository.git("rev-parse", f"{commit}^{{tree}}")
    named = commit[:10] if revision == commit else revision
    return Tree(repository, tree, f"{named} of {checkout.path}", facts)


def working_tree(cache: Cache, checkout: Checkout) -> Tree:
    """With uncommitted changes and new files, but not patch files that lie about."""
    head = committed_tree(cache, checkout, "HEAD")
    excluded = ["--exclude-standard", *(f"--exclude={name}" for name in _LEFT_BY_PATCHING)]
    listed = checkout.git("ls-files", "-z", "--cached", "--others", *excluded)
    tree = _tree_of_files(cache, checkout.path, listed.split("\0"))
    facts = {**head.facts, "modified": tree != head.id, "branch": checkout.branch()}
    return Tree(head.repository, tree, f"the working tree of {checkout.path}", facts)


def unpacked_tree(cache: Cache, folder: Path) -> Tree:
    """Of a folder that is no checkout."""
    names = [str(path.relative_to(folder)) for path in folder.rglob("*")]
    return Tree(Repository.beside(cache, None), _tree_of_files(cache, folder, names), str(folder))


def _tree_of_files(cache: Cache, folder: Path, names: list[str]) -> str:
    paths = ((name, folder / name) for name in names)
    files = "".join(f"{name}\0" for name, path in paths if path.is_file() or path.is_symlink())
    # Without the user's objects: git renews the time of each that it would have had to write.
    with Repository.beside(cache, None).with_empty_index() as repository:
        command = ("update-index", "--add", "-z", "--stdin")
        repository.git(*command, stdin=files, folder=folder.absolute())
        return repository.git("write-tree")

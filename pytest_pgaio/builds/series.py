"""A patch series, applied in a private repository and built step by step."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..system.cache import Cache
from ..system.errors import PgaioError
from ..system.files import read_text
from ..system.process import run
from .build import Build
from .checkout import Checkout
from .source import CompileError, compile_tree

LIMIT_MB = 64
_IDENTITY = ("-c", "user.name=pgaio", "-c", "user.email=pgaio@example.invalid")
_HUNK = re.compile(r"^(diff --git |@@ -\d|\*{15}$)", re.MULTILINE)


@dataclass(frozen=True)
class PatchFile:
    file: Path
    subject: str
    diff: str
    mail: str

    def __str__(self) -> str:
        return f"{self.file.name} ({self.subject})" if self.subject else self.file.name


@dataclass(frozen=True)
class Step:
    """The base, or the base with every patch up to this one."""

    title: str
    build: Build


@dataclass(frozen=True)
class AppliedSeries:
    repository: Checkout
    base: str
    commits: list[tuple[PatchFile, str]]


def build_series(cache: Cache, source: Path, files: Sequence[Path]) -> list[Step]:
    """Every patch is applied before the first build starts, so a bad one costs no compile."""
    with tempfile.TemporaryDirectory(prefix="pgaio-series-") as scratch:
        series = apply_series(source, files, Path(scratch))
        title = series.repository.git("log", "-1", "--format=%s", series.base)
        steps = [Step(title, compile_tree(cache, series.repository, series.base))]
        for patch, commit in series.commits:
            cache.say(f"step {len(steps)} of {len(series.commits)}: {patch}")
            try:
                build = compile_tree(cache, series.repository, commit)
            except CompileError as error:
                raise CompileError(f"{patch} does not build: {error}") from None
            # Our commits go with the private repository, so naming them would mislead.
            build = build.with_info(commit=None)
            steps.append(Step(patch.subject or patch.file.name, build))
    return steps


def apply_series(source: Path, files: Sequence[Path], scratch: Path) -> AppliedSeries:
    patches = _read_patches(files, scratch)
    private = Checkout(scratch / "repository")
    base = _copy(source, private, patches[0])
    return AppliedSeries(
        private, base, list(zip(patches, _apply(private, base, patches), strict=True))
    )


def _read_patches(paths: Sequence[Path], scratch: Path) -> list[PatchFile]:
    """git splits a mailbox and decodes each mail. A plain diff is one mail without a header."""
    patches = []
    for file in _files(paths):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        text = read_text(file, LIMIT_MB).lstrip()
        if not text:
            raise PgaioError(f"{file} is empty; expected a patch")
        run(["git", "mailsplit", "-b", f"-o{folder}"], stdin=f"{text}\n", cwd=folder)
        for mail in [path.read_text(encoding="utf-8") for path in sorted(folder.iterdir())]:
            header = run(["git", "mailinfo", "message", "diff"], stdin=mail, cwd=folder)
            subject = re.search(r"^Subject: (.*)", header, re.MULTILINE)
            diff = (folder / "diff").read_text(encoding="utf-8", errors="surrogateescape")
            if _HUNK.search(diff):
                patches.append(PatchFile(file, subject[1] if subject else "", diff, mail))
            elif not subject:  # A mail without a diff is a cover letter or a reply.
                raise PgaioError(f"{file} holds no diff; expected a patch or a mailbox")
    if not patches:
        raise PgaioError(f"there is no patch in {', '.join(map(str, paths))}")
    return patches


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted([*path.glob("*.patch"), *path.glob("*.diff")])
        else:
            yield path


def _copy(source: Path, private: Checkout, first: PatchFile) -> str:
    """Make the private repository, and return the commit that the series starts from."""
    if not (source / "meson.build").is_file():
        raise PgaioError(f"{source} has no meson.build; expected PostgreSQL's source")
    if not (source / ".git").exists():
        run(["git", "init", "--quiet", private.path])
        private.git(f"--work-tree={source.resolve()}", "add", "--all", "--force")
        message = f"--message={source.resolve().name}"
        private.git(*_IDENTITY, "commit", "--quiet", "--no-verify", "--no-gpg-sign", message)
        return private.commit("HEAD")
    checkout = Checkout.at(source)
    command = ["git", "clone", "--quiet", "--shared", "--no-checkout"]
    run([*command, checkout.path, private.path], timeout=None)
    # A series is often tried in the checkout that it was made from, whose HEAD holds it already.
    if made_from := re.match(r"From ([0-9a-f]{40,64}) ", first.mail):
        with suppress(PgaioError):
            checkout.git("merge-base", "--is-ancestor", made_from[1], "HEAD")
            return checkout.commit(f"{made_from[1]}^")
    return checkout.commit("HEAD")


def _apply(private: Checkout, base: str, patches: Sequence[PatchFile]) -> Iterator[str]:
    commit = base
    private.git("read-tree", base)
    for patch in patches:
        if refusal := _refusal(private, patch):
            if not _refusal(private, patch, "--reverse", "--check"):
                refusal = "its changes are there already; check out the commit before the series"
            elif "\n***************\n" in patch.diff:
                refusal = "it is a context diff; convert it with filterdiff --format=unified"
            place = "the patch before it" if commit != base else f"commit {base[:10]}"
            raise PgaioError(f"{patch} does not apply to {place}: {refusal}")
        tree = private.git("write-tree")
        commit = private.git(*_IDENTITY, "commit-tree", "-m", "Step", "-p", commit, tree)
        yield commit


def _refusal(private: Checkout, patch: PatchFile, *options: str) -> str | None:
    """Apply the patch to the index, with or without a/ and b/. Returns git's first complaint."""
    complaints = []
    for depth in ("-p1", "-p0"):
        try:
            command = ["git", "apply", "--cached", "--whitespace=nowarn", depth, *options]
            run(command, stdin=patch.diff, cwd=private.path)
        except PgaioError as error:
            complaints.append(str(error))
        else:
            return None
    return complaints[0]

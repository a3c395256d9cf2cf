"""A patch series, applied to its base in our own repository."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..record.patch import Series
from ..system.cache import Cache
from ..system.errors import PgaioError
from .checkout import Checkout
from .patch_files import PatchFile, read_patches
from .trees import Repository, Tree, committed_tree, unpacked_tree

MOST_TRIES = 100
"""Of older commits, when a series does not apply."""
_COMPLAINT = re.compile(r"error: (?:patch failed: (.*):(\d+)|(.*): (?:does not|already) exist.*)")


@dataclass(frozen=True)
class AppliedSeries:
    base: Tree
    steps: list[Tree]
    """The base with every patch up to this one."""
    record: Series


class Refusal(PgaioError):
    def __init__(self, message: str, file: str = "") -> None:
        super().__init__(message)
        self.file = file
        """Of the source, whose text does not fit."""


def apply_series(
    cache: Cache, source: Path, files: Sequence[Path], base: str | None = None
) -> AppliedSeries:
    patches = read_patches(files)
    if not (source / "meson.build").is_file():
        raise PgaioError(f"{source} has no meson.build; expected PostgreSQL's source")
    titles = [patch.title for patch in patches]
    if not (source / ".git").exists() and not base:
        tree = unpacked_tree(cache, source)
        record = Series(patches=titles, base_title=source.resolve().name)
        return AppliedSeries(tree, _apply(tree, patches), record)
    checkout = Checkout.at(source)
    commit, chosen_by = _base(cache, checkout, patches[0], base)
    tree = committed_tree(cache, checkout, commit)
    try:
        steps = _apply(replace(tree, title=f"commit {commit[:10]} ({chosen_by})"), patches)
    except Refusal as refusal:
        hint = _where_it_applies(checkout, tree, commit, patches, refusal.file)
        raise PgaioError(f"{refusal}{hint}") from None
    title = checkout.git("log", "-1", "--no-show-signature", "--format=%s", commit)
    record = Series(patches=titles, base=commit, base_title=title, chosen_by=chosen_by)
    return AppliedSeries(tree, steps, record)


def _base(cache: Cache, checkout: Checkout, first: PatchFile, given: str | None) -> tuple[str, str]:
    """The commit, and what chose it."""
    chosen = checkout.commit(given) if given else None
    if first.base:
        with suppress(PgaioError):
            commit = checkout.commit(first.base)
            if chosen and chosen != commit:
                cache.say(f"note: the series' base-commit line goes before the base {given}")
            return commit, "the series' base-commit"
        if not given:
            raise PgaioError(
                f"{checkout.path} lacks {first.base[:10]}, the base-commit of the patches; fetch "
                "it, or name another with --base (for gates, --pgaio-base)"
            )
    if chosen and given:
        return chosen, "as given" if chosen.startswith(given) else given
    # A series is often tried in the checkout that it was made from, whose HEAD holds it already.
    if first.made_from and checkout.is_ancestor(first.made_from, "HEAD"):
        return checkout.commit(f"{first.made_from}^"), "the commit before the series"
    return checkout.commit("HEAD"), "HEAD"


def _apply(base: Tree, patches: Sequence[PatchFile]) -> list[Tree]:
    steps: list[Tree] = []
    with base.repository.with_empty_index() as repository:
        repository.git("read-tree", base.id)
        for patch in patches:
            if complaint := _complaint(repository, patch):
                refusal = _explained(repository, patch, complaint)
                place = f"{base.title} with the patches before it" if steps else base.title
                raise Refusal(f"{patch} does not apply to {place}: {refusal}", refusal.file)
            tree = repository.git("write-tree", "--missing-ok")
            steps.append(Tree(base.repository, tree, f"patch {len(steps) + 1}, {patch}"))
    return steps


def _complaint(repository: Repository, patch: PatchFile, *options: str) -> str | None:
    """Apply the patch to the index, with or without a/ and b/, or else give git's words."""
    complaints = []
    for depth in ("-p1", "-p0"):
        try:
            command = ("apply", "--cached", "--whitespace=nowarn", depth, *options)
            repository.git(*command, stdin=patch.diff)
        except PgaioError as error:
            complaints.append(str(error))
        else:
            return None
    return next((words for words in complaints if "patch failed" in words), complaints[0])


def _explained(repository: Repository, patch: PatchFile, complaint: str) -> Refusal:
    found = _COMPLAINT.search(complaint)
    file = (found[1] or found[3]) if found else ""
    if not _complaint(repository, patch, "--reverse", "--check"):
        return Refusal("its changes are there already", file)
    if "\n***************\n" in patch.diff:
        return Refusal("it is a context diff; convert it with filterdiff --format=unified")
    if not found:
        return Refusal(f"the file is damaged: {complaint.rpartition('error: ')[2]}")
    if found[3]:
        return Refusal(found[0].removeprefix("error: ").removesuffix(" in index"), file)
    own_part = re.split(rf"(?m)^\+\+\+ (?:\S+/)?{re.escape(file)}(?:\t.*)?$", patch.diff)[-1]
    for number, hunk in enumerate(re.finditer(r"(?m)^@@ -(\d+).*", own_part), 1):
        if hunk[1] == found[2]:
            return Refusal(f"hunk {number} of {file} does not fit: {hunk[0]}", file)
    return Refusal(f"the hunk at line {found[2]} of {file} does not fit", file)


def _where_it_applies(
    checkout: Checkout, base: Tree, commit: str, patches: Sequence[PatchFile], file: str
) -> str:
    """Step back to before the last change of whichever file does not fit."""
    for _ in range(MOST_TRIES):
        if not file:
            break
        last = checkout.git("rev-list", "-1", "--first-parent", commit, "--", file)
        if not (
            commit := last and checkout.git("rev-list", "-1", "--skip=1", "--first-parent", last)
        ):
            break
        try:
            _apply(replace(base, id=commit), patches)
        except Refusal as refusal:
            file = refusal.file
        else:
            named = checkout.git("log", "-1", "--no-show-signature", "--format=%cs", commit)
            remedy = "remove the base-commit line, and give" if patches[0].base else "give"
            return (
                f"\nThe patches apply to the older commit {commit[:10]} of {named}; {remedy} "
                f"--base={commit[:10]} (for gates, --pgaio-base)"
            )
    return ""

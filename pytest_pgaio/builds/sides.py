"""The two sides that the user's source stands for: a patch, and what it is a patch to."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..system.cache import Cache
from ..system.errors import PgaioError
from .build import Build
from .checkout import Checkout
from .series import AppliedSeries, apply_series
from .source import CompileError, build_tree
from .trees import Tree, committed_tree, working_tree


@dataclass
class Source:
    """Its trees are cheap, so what is wrong with them is found before anything is compiled."""

    cache: Cache
    path: Path
    patches: Sequence[Path] = ()
    base: str | None = None
    meson: Mapping[str, str] = field(default_factory=dict)
    seconds_building: float = 0

    @cached_property
    def checkout(self) -> Checkout:
        return Checkout.at(self.path)

    @cached_property
    def series(self) -> AppliedSeries | None:
        if not self.patches:
            return None
        return apply_series(self.cache, self.path, self.patches, self.base)

    @cached_property
    def patched(self) -> Tree:
        """The base with all patch files, or without any the working tree."""
        return self.series.steps[-1] if self.series else working_tree(self.cache, self.checkout)

    @cached_property
    def unpatched(self) -> tuple[Tree, str | None]:
        """With the branch, if it is the merge base with one."""
        if self.series:
            return self.series.base, None
        if self.base:
            return self.revision(self.base), None
        checkout, branches = self.checkout, self.checkout.base_branches()
        commit, branch = checkout.merge_base(branches)
        remedy = "name the commit before the patch with --base (for gates, --pgaio-base)"
        if checkout.may_hide_nearer_base(commit, branches):
            self.cache.say(
                f"warning: {checkout.path} is shallow, so a nearer merge base than {commit[:10]} "
                f"on {branch} may be hidden; run `git fetch --unshallow`, or {remedy}"
            )
        tree = self.revision(commit)
        if tree.id == self.patched.id:
            raise PgaioError(
                f"{checkout.path} is identical to its merge base with {branch}, so there is no "
                f"patch to judge; {remedy}, or give --pgaio-reference=none"
            )
        return tree, branch

    def check(self) -> None:
        """Refuse what is no source, and patches that do not apply."""
        _ = self.series or self.checkout

    def revision(self, word: str) -> Tree:
        return committed_tree(self.cache, self.checkout, word)

    def build(self, tree: Tree) -> Build:
        started = time.monotonic()
        try:
            return build_tree(self.cache, tree, self.meson)
        except CompileError as error:
            raise CompileError(f"{tree.title} does not build: {error}") from None
        finally:
            self.seconds_building += time.monotonic() - started

    def base_build(self, name: str) -> Build:
        tree, branch = self.unpatched
        return self.build(tree).with_info(branch=branch, name=name)

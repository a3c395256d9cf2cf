"""The options that a tree is configured with."""

import re
from collections.abc import Iterable, Mapping

from ..system.errors import PgaioError, unknown
from .trees import Tree

PREFIX = "/pgaio"
MESON_OPTIONS = (
    f"--prefix={PREFIX}",
    "--libdir=lib",
    "--buildtype=plain",
    "-Doptimization=2",
    "-Dcassert=false",
    "--auto-features=disabled",
)
_OF_MESON_ITSELF = re.compile(
    r"(b|c|cpp)_\w+|auto_features|buildtype|debug|optimization|strip|default_library|werror"
    r"|warning_level|unity\w*|prefer_static|(pkg_config|cmake_prefix)_path"
)
_PLACES = ("prefix", "bindir", "libdir", "datadir")


def offered(tree: Tree) -> dict[str, str]:
    """The type of each option that the tree declares, by name."""
    text = tree.read("meson_options.txt") + tree.read("meson.options")
    return dict(re.findall(r"option\(\s*'(\w+)',\s*type\s*:\s*'(\w+)'", text))


def check_meson(given: Mapping[str, str], trees: Iterable[Tree]) -> None:
    """An option that a patch adds goes to the trees that have it, but some tree must."""
    known = {name for tree in trees for name in offered(tree)} if given else set()
    for name in given:
        if name in _PLACES:
            raise PgaioError(f"builds are installed in the cache; leave out the option {name}")
        if name not in known and not _OF_MESON_ITSELF.fullmatch(name):
            raise unknown("meson option", name, known)


def options_off(tree: Tree, given: Mapping[str, str]) -> dict[str, str]:
    values = {"liburing": "enabled", **given}
    unset = values.get("auto_features", "disabled")
    return {
        name: kind
        for name, kind in offered(tree).items()
        if kind in ("feature", "boolean") or name == "ssl"
        if values.get(name, "false" if kind == "boolean" else unset)
        in ("disabled", "false", "none")
    }


def setup_arguments(tree: Tree, given: Mapping[str, str]) -> list[str]:
    known = offered(tree)
    taken = {name: given[name] for name in given if name in known or _OF_MESON_ITSELF.match(name)}
    ours = [*MESON_OPTIONS, *(["-Dliburing=enabled"] if "liburing" in known else [])]
    kept = [word for word in ours if word[2:].partition("=")[0].replace("-", "_") not in taken]
    return [*kept, *(f"-D{name}={value}" for name, value in sorted(taken.items()))]

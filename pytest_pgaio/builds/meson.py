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
_ON = {"feature": "enabled", "boolean": "true"}
_OFF = ("disabled", "false", "none", "no", "off")
_PLACES = ("prefix", "bindir", "libdir", "datadir")


def offered(tree: Tree) -> dict[str, str]:
    """What the tree declares of each of its options, by name."""
    text = tree.read("meson_options.txt") + tree.read("meson.options")
    return dict(re.findall(r"(?ms)^option\(\s*'([\w-]+)'(.*?)(?=^option\(|\Z)", text))


def check_meson(given: Mapping[str, str], trees: Iterable[Tree]) -> None:
    """An option that a patch adds goes to the trees that have it, but some tree must."""
    known = {name for tree in trees for name in offered(tree)} if given else set()
    for name in given:
        if name in _PLACES:
            raise PgaioError(f"builds are installed in the cache; leave out the option {name}")
        if name not in known and not _OF_MESON_ITSELF.fullmatch(name):
            raise unknown("meson option", name, known)


def options_off(tree: Tree, given: Mapping[str, str]) -> dict[str, str]:
    """The options that are off, each with the value that turns it on."""
    values, found = {"liburing": "enabled", **given}, {}
    for name, declared in offered(tree).items():
        facts = dict(re.findall(r"\b(type|value|choices)\s*:\s*'?(\[[^]]*|\w+)", declared))
        value = values.get(name, facts.get("value", "auto"))
        if value == "auto":
            value = values.get("auto_features", "disabled")
        choices = re.findall(r"\w+", facts.get("choices", _ON.get(facts.get("type", ""), "")))
        turning_on = [choice for choice in choices if choice not in (*_OFF, "auto")]
        if value in _OFF and turning_on:
            found[name] = turning_on[0]
    return found


def setup_arguments(tree: Tree, given: Mapping[str, str]) -> list[str]:
    known = offered(tree)
    taken = {name: given[name] for name in given if name in known or _OF_MESON_ITSELF.match(name)}
    ours = [*MESON_OPTIONS, *(["-Dliburing=enabled"] if "liburing" in known else [])]
    kept = [word for word in ours if word[2:].partition("=")[0].replace("-", "_") not in taken]
    return [*kept, *(f"-D{name}={value}" for name, value in sorted(taken.items()))]

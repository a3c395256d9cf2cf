"""Which statements of a cell have another plan under one variant than under the others."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from ...servers.overheard import Explained
from ...workloads.sql_file import beginning

MOST_STATEMENTS = 3
MOST_LINES = 25
FEW_PAGES = 100
"""A first run may take so many of the catalogs."""

_CONSTANT = re.compile(r"'(?:[^']|'')*'|(?<![\w$])\d+(?:\.\d+)?")
_NODE = re.compile(r"^ *->.*|Index Cond:.*|Workers Planned:.*", re.MULTILINE)
# Versions name the parts of the same plan differently.
_MADE_UP_NAME = re.compile(r'\((?:Init|Sub)Plan \w+\)\.\w+|"\*\w+\*[ \d]*"|unnamed_subquery\w*')


def differing_plans(plans: Mapping[str, Sequence[Explained]]) -> dict[str, dict[str, str]]:
    """By variant and statement, of the first few statements that all variants ran."""
    keyed = {variant: _by_statement(found) for variant, found in plans.items()}
    differing: dict[str, tuple[str, int]] = {}
    for key, first in next(iter(keyed.values())).items():
        theirs = [found[key] for found in keyed.values() if key in found]
        if len(theirs) == len(keyed) and _differ(theirs):
            name = beginning(first.statement)
            if key[0] not in (text for text, _ in differing.values()):
                differing.setdefault(name, key)
        if len(differing) == MOST_STATEMENTS:
            break
    return {
        variant: {name: _shown(found[key]) for name, key in differing.items()}
        for variant, found in keyed.items()
    }


def _by_statement(plans: Sequence[Explained]) -> dict[tuple[str, int], Explained]:
    """By its text without constants, and its turn among those alike."""
    seen: Counter[str] = Counter()
    keyed = {}
    for each in plans:
        if "pg_catalog." not in each.statement:  # psql and pgbench ask these for themselves.
            seen[text := _CONSTANT.sub("", each.statement)] += 1
            keyed[text, seen[text]] = each
    return keyed


def _differ(plans: Sequence[Explained]) -> bool:
    """A skip scan has the nodes of a scan of the whole index, and shows only in its buffers."""
    pages = [each.buffers for each in plans]
    return len({_shape(each.plan) for each in plans}) > 1 or max(pages) > 2 * min(pages) + FEW_PAGES


def _shape(plan: str) -> tuple[str, ...]:
    lines = (_MADE_UP_NAME.sub("", line) for line in _NODE.findall(f"->{plan}"))
    return tuple(_CONSTANT.sub("", line) if "Cond:" in line else line for line in lines)


def _shown(found: Explained) -> str:
    lines = found.plan.split("\n")
    rest = [f"and {len(lines) - MOST_LINES:,} more lines"] if len(lines) > MOST_LINES else []
    return "\n".join(
        [line[:200] for line in lines[:MOST_LINES]] + rest + [f"Buffers: {found.buffers:,}"]
    )

"""Which statements of a cell have another plan under one variant than under the others."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from ...servers.overheard import Explained
from ...workloads.sql_file import beginning

MOST_STATEMENTS = 3
MOST_LINES = 25

_CONSTANT = re.compile(r"'(?:[^']|'')*'|(?<![\w$])\d+(?:\.\d+)?")
_NODE = re.compile(r"^ *->.*|Index Cond:.*|Workers Planned:.*", re.MULTILINE)
# Versions name the parts of the same plan differently.
_MADE_UP_NAME = re.compile(r'\((?:Init|Sub)Plan \w+\)\.\w+|"\*\w+\*[ \d]*"|unnamed_subquery\w*')


def differing_plans(plans: Mapping[str, Sequence[Explained]]) -> dict[str, dict[str, str]]:
    """By variant and statement, of the first few statements that all variants ran."""
    keyed = {variant: _by_statement(found) for variant, found in plans.items()}
    differing: dict[str, tuple[str, int]] = {}
    for key, (statement, _) in next(iter(keyed.values())).items():
        theirs = [found[key].plan for found in keyed.values() if key in found]
        if len(theirs) == len(keyed) and len(set(map(_shape, theirs))) > 1:
            name = beginning(statement)
            if key[0] not in (text for text, _ in differing.values()):
                differing.setdefault(name, key)
        if len(differing) == MOST_STATEMENTS:
            break
    return {
        variant: {name: _shortened(found[key].plan) for name, key in differing.items()}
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


def _shape(plan: str) -> tuple[str, ...]:
    lines = (_MADE_UP_NAME.sub("", line) for line in _NODE.findall(f"->{plan}"))
    return tuple(_CONSTANT.sub("", line) if "Cond:" in line else line for line in lines)


def _shortened(plan: str) -> str:
    lines = plan.split("\n")
    rest = [f"and {len(lines) - MOST_LINES:,} more lines"] if len(lines) > MOST_LINES else []
    return "\n".join([line[:200] for line in lines[:MOST_LINES]] + rest)

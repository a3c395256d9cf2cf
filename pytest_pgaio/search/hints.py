"""What the name of a changed file or function says about the cases that may run it."""

import re
from functools import cache
from typing import Any

from .case import BY_KEYS, CHOICES, TIDY_ORDERS

_ADDING = ("insert", "copy", "update")
_READS = r"storage/aio/|readbuffers|readv"
_HINTS: tuple[tuple[str, str, tuple[Any, ...]], ...] = (
    # Only a tidy table has its cache state and I/O settings varied.
    (_READS, "statement", ("select", "select", "rescan", "cursor", "analyze", "prewarm")),
    (_READS, "scan", ("seq", "bitmap")),
    (_READS, "hits", tuple(hits for hits in CHOICES["hits"] if hits != (1, 1))),
    (_READS, "order", TIDY_ORDERS),
    (_READS, "nulls", (0,)),
    (_READS, "keys", (1,)),
    (r"\bnbt", "index", ("btree",)),
    (r"\bhash\w*\.c", "index", ("hash",)),
    (r"\bgist", "index", ("gist",)),
    (r"\bspg", "index", ("spgist",)),
    (r"\bgin", "index", ("gin",)),
    (r"\bbrin", "index", ("brin",)),
    (r"\bbloom/", "index", ("bloom",)),
    (r"index|\b(nbt|hash|gist|spg)", "scan", ("index", "index-only", "bitmap")),
    (r"bitmap|\b(gin|brin|bloom)", "scan", ("bitmap",)),
    (r"index_?only", "scan", ("index-only",)),
    (r"tid_?range", "scan", ("tid",)),
    (r"sample_?(scan|next)", "scan", ("sample",)),
    (r"seqscan|heapgettup", "scan", ("seq",)),
    (r"execexpr|exectuples|heaptuple", "statement", ("select", "hash join", *BY_KEYS)),
    (r"insert|split|extend|\bhio\.c|freespace", "statement", _ADDING),
    (r"update", "statement", ("update",)),
    (r"delete", "statement", ("delete",)),
    (r"lock_?tuple|tuple_?lock", "statement", ("lock rows",)),
    (r"build|sort\.c|bulk_write", "statement", ("create index",)),
    (r"vacuum|bulkdelete|lazy_", "statement", ("vacuum",)),
    (r"analyze", "statement", ("analyze",)),
    (r"copyfrom|multi_insert", "statement", ("copy",)),
    (r"copyto", "statement", ("copy out",)),
    (r"cluster|rewrite|repack", "statement", ("cluster",)),
    (r"prewarm", "statement", ("prewarm",)),
    (r"rescan|reset", "statement", ("rescan",)),
    (r"mark_?pos|restr|restore", "statement", ("merge join",)),
    (r"parallel", "statement", ("parallel",)),
    (r"backward|reverse|left|prev|dir", "statement", ("cursor", "select")),
    (r"backward|reverse|left|prev|dir|order|nearest", "backward", (True,)),
    (r"array|skip", "key_list", (True,)),
    (r"vacuum|bulkdelete|prune|kill|dead", "dead", CHOICES["dead"][1:]),
    (r"dedup|posting", "order", ("duplicate",)),
    (r"local", "temporary", (True,)),
    (r"nodehash|hashjoin", "statement", ("hash join",)),
    (r"nodeagg|execgrouping", "statement", ("group",)),
    (r"tuplesort|logtape", "statement", ("sort", "create index")),
    (r"nodesort", "statement", ("sort",)),
    (r"batch|spill|tape|buffile", "spills", (True,)),
    (r"null|heaptuple|deform", "nulls", CHOICES["nulls"][1:]),
    (r"skip|tiebreak", "keys", CHOICES["keys"][1:]),
)
"""A pattern, a field and its choices. For one field, a later row goes over an earlier one."""


@cache
def hints_for(file: str, function: str) -> dict[str, tuple[Any, ...]]:
    names = f"{file} {function}".lower()
    return {field: choices for pattern, field, choices in _HINTS if re.search(pattern, names)}

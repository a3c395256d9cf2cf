"""A case: data, a statement, a cache state and settings, each one of a few choices."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from ..options.values import METHODS

BY_KEYS = ("hash join", "group", "sort")
READING = ("select", "rescan", "cursor", "merge join", "parallel", *BY_KEYS)
CHANGING_ROWS = ("update", "delete", "lock rows")
WHOLE_TABLE = ("copy out", "analyze", "prewarm")
WRITING = (*CHANGING_ROWS, "insert", "copy", "vacuum", "create index", "cluster")
TIDY_ORDERS = ("ascending", "descending", "nearly ascending", "cyclic", "random", "duplicate")
UNTIDY_ORDERS = ("ascending", "duplicate", "skewed")

CHOICES: dict[str, tuple[Any, ...]] = {
    "statement": (*READING, *WHOLE_TABLE, *WRITING),
    "scan": ("seq", "index", "bitmap", "index-only", "tid", "sample"),
    "index": ("", "btree", "hash", "gist", "spgist", "gin", "brin", "bloom"),
    "backward": (False, True),
    "percent": (100, 50, 10, 1),
    "key_list": (False, True),
    "limit": (0, 100, 10, 1),
    "rows_a_page": (1, 13, 136),
    "order": (*TIDY_ORDERS, "skewed"),
    "nulls": (0, 50, 95),
    "keys": (1, 2, 3),
    "join": ("inner", "left", "semi", "anti", "full"),
    "spills": (False, True),
    "dead": ("no", "pruned", "vacuumed", "fresh"),
    "temporary": (False, True),
    # Of each so many pages, so many are in shared buffers.
    "hits": ((0, 1), (1, 1), (1, 2), (3, 6), (20, 40), (15, 16), (1, 16)),
    "method": ("sync", *(method for method in METHODS if method != "sync")),
    "small_buffers": (False, True),
    "depth": (16, 4, 1, 0, 64),
    "combine": (16, 4, 1, 3),
}
"""The simplest of each comes first."""

ServerKind = tuple[str, bool]
"""What a case needs of its server: the method, and whether it has few buffers."""

_INDEXES_FOR = {
    "index": ("btree", "hash", "gist", "spgist"),
    "index-only": ("btree", "gist", "spgist"),
    "bitmap": CHOICES["index"][1:],
}
_SORTING = ("btree", "gist", "spgist")


@dataclass(frozen=True)
class Case:
    statement: str = "select"
    scan: str = "seq"
    index: str = ""
    backward: bool = False
    percent: int = 100
    """Of the table's rows, that the statement asks for."""
    key_list: bool = False
    """It asks for them with `= ANY`, not for a range."""
    limit: int = 0
    rows_a_page: int = 1
    order: str = "ascending"
    nulls: int = 0
    """The percentage of rows in which a key is NULL."""
    keys: int = 1
    """How many columns a B-tree, a join, a grouping or a sort goes by."""
    join: str = "inner"
    spills: bool = False
    """Its hash table or sort does not fit work_mem."""
    dead: str = "no"
    temporary: bool = False
    hits: tuple[int, int] = (0, 1)
    method: str = "sync"
    small_buffers: bool = False
    """The table then goes through a ring, and few pages may be pinned."""
    depth: int = 16
    combine: int = 16

    @property
    def server(self) -> ServerKind:
        return self.method, self.small_buffers

    @property
    def writes(self) -> bool:
        return self.statement in WRITING

    @property
    def scans(self) -> bool:
        """Whether it has a plan, with the scan that `scan` names."""
        return self.statement in (*READING, *CHANGING_ROWS)

    @property
    def untidy(self) -> bool:
        """Its table is then small, since a fault with such data costs the square of the rows."""
        is_skewed = self.order not in TIDY_ORDERS
        return bool(self.nulls) or self.keys > 1 or is_skewed or self.statement in BY_KEYS

    def valid(self) -> "Case":
        """The nearest case that can run, with the simplest choice for all that has no effect."""
        case = self._with_valid_scan() if self.scans else self._without_scan()
        if case.statement != "hash join":
            case = case._reset("join")
        if case.statement not in BY_KEYS or case.join in ("semi", "anti"):
            case = case._reset("spills")
        if case.statement not in BY_KEYS and case.index != "btree":
            case = case._reset("keys")
        if case.untidy:
            order = case.order if case.order in UNTIDY_ORDERS else "duplicate"
            case = replace(case, rows_a_page=136, order=order)._reset("hits", "depth", "combine")
            case = case if case.writes else case._reset("dead")
        elif case.dead in ("pruned", "vacuumed") and case.order != "ascending":
            case = replace(case, order="random")  # Only these two are made in advance.
        if case.temporary:
            case = case._reset("hits")
        return case

    def simpler(self, name: str) -> Iterator["Case"]:
        """With a simpler choice for one field, the simplest first."""
        earlier = CHOICES[name][: CHOICES[name].index(getattr(self, name))]
        cases = (replace(self, **{name: choice}).valid() for choice in earlier[:2])
        return (case for case in cases if case.complexity < self.complexity)

    @property
    def complexity(self) -> tuple[int, ...]:
        return tuple(choices.index(getattr(self, name)) for name, choices in CHOICES.items())

    def __str__(self) -> str:
        """What sets it apart from the simplest case."""
        words = {
            "backward": "backward",
            "percent": f"{self.percent}% of the rows",
            "key_list": "by a list of keys",
            "limit": f"LIMIT {self.limit}",
            "rows_a_page": f"{self.rows_a_page} rows to a page",
            "order": f"{self.order} keys",
            "nulls": f"{self.nulls}% NULLs",
            "keys": f"{self.keys} key columns",
            "join": f"as a {self.join} join".replace("a anti", "an anti"),
            "spills": "past work_mem",
            "dead": f"{self.dead} dead rows",
            "temporary": "a temporary table",
            "hits": "all in shared buffers"
            if self.hits == (1, 1)
            else "{} of each {} pages in shared buffers".format(*self.hits),
            "method": self.method,
            "small_buffers": "few shared buffers",
            "depth": f"I/O depth {self.depth}",
            "combine": f"io_combine_limit {self.combine}",
        }
        how = f"{self.index} {self.scan} scan" if self.scans else self.index
        unusual = [text for name, text in words.items() if getattr(self, name) != CHOICES[name][0]]
        return ", ".join(filter(None, [self.statement, how.strip(), *unusual]))

    def _with_valid_scan(self) -> "Case":
        case = self
        if case.statement in BY_KEYS:
            case = case._reset("scan", "index", "percent", "key_list")
            return case if case.statement == "sort" else case._reset("limit", "backward")
        if case.statement == "merge join":
            scan = "index-only" if case.scan == "index-only" else "index"
            case = replace(case, scan=scan, index="btree")
        if case.writes:
            case = case._reset("limit", "backward")
            case = replace(
                case, scan={"index-only": "index", "sample": "seq"}.get(case.scan, case.scan)
            )
        if suitable := _INDEXES_FOR.get(case.scan):
            case = case if case.index in suitable else replace(case, index="btree")
        elif not case.writes:
            case = case._reset("index")
        if case.statement == "parallel":
            # Which rows a worker has read when the limit is reached is a race.
            case = case._reset("limit", "temporary")
        sorts = case.scan in ("index", "index-only") and case.index in _SORTING
        if not sorts and case.statement != "cursor":
            case = case._reset("backward")
        if case.index != "btree" or case.scan not in _INDEXES_FOR:
            case = case._reset("key_list")
        return case

    def _without_scan(self) -> "Case":
        case = self._reset("scan", "backward", "percent", "key_list", "limit")
        if case.statement in WHOLE_TABLE:
            return case._reset("index")
        needs = {"create index": CHOICES["index"][1:], "cluster": ("btree",)}.get(case.statement)
        return replace(case, index="btree") if needs and case.index not in needs else case

    def _reset(self, *names: str) -> "Case":
        simplest: dict[str, Any] = {f.name: f.default for f in fields(self) if f.name in names}
        return replace(self, **simplest)

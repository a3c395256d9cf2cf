"""A fast wrong answer is no result, so a workload must return the same rows wherever it runs."""

from collections.abc import Callable, Iterator
from itertools import islice
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from ..hosts.host import Host, Variant
from ..servers.tables import noting_writes
from ..system.errors import PgaioError
from ..workloads.base import Workload

_CIRCUMSTANCES = ("settings", "one_core", "cache", "goes_async")
RERUNS = 4
LONGEST_ROW = 300


class Answers:
    def __init__(self, note: Callable[[str], None] | None = None) -> None:
        """With `note`, an answer that varies by itself is noted and ignored, and is no error."""
        self._first: dict[tuple[str, str], tuple[str, Variant]] = {}
        self._note = note
        self._varying: set[str] = set()

    def check(self, host: Host, variant: Variant, answer: str | None) -> None:
        """Across methods and builds in the whole run, and across settings within one gate."""
        if answer is None or variant.gate in self._varying:
            return
        parameters = variant.workload.parameters()
        question = {key: value for key, value in parameters.items() if key not in _CIRCUMSTANCES}
        for key in (("", repr(parameters)), (variant.gate, repr(question))):
            first, by = self._first.setdefault(key, (answer, variant))
            if answer != first:
                self._explain(host, [(variant, answer), (by, first)])
                return

    def _explain(self, host: Host, differing: list[tuple[Variant, str]]) -> None:
        """Neither side is to blame if one of them does not even agree with itself."""
        for variant, answer in differing * RERUNS:
            if host.sample([variant])[0].sample.answer != answer:
                varies = f"the answer varies from run to run under {_who(variant)} alone"
                if not self._note:
                    raise PgaioError(
                        f"{varies}, as a sum of floats does in a parallel plan; round it or cast "
                        "it to numeric, order any LIMIT, or give the Query same_answer=False"
                    )
                self._note(f"{varies}, so the variants' rows were not compared")
                self._varying.add(variant.gate)
                return
        ours, theirs = (_who(variant) for variant, _ in differing)
        remedy = "; if that is expected, give --any-answer" if self._note else ""
        rows = _first_differing(host, [variant for variant, _ in differing])
        shown = "".join(f"\nfirst row that only {who} has: {row}" for who, row in rows)
        raise PgaioError(
            f"wrong answer: {ours} returned other rows than {theirs} did{remedy}{shown}"
        )


def _first_differing(host: Host, pair: list[Variant]) -> list[tuple[str, str]]:
    """Rows may come in any order, and may be too many to hold, so only their hashes are."""
    with TemporaryFile("w+", encoding="utf-8") as one, TemporaryFile("w+", encoding="utf-8") as two:
        hashes = []
        for variant, file in zip(pair, (one, two), strict=True):
            if type(variant.workload).answer_rows is Workload.answer_rows:
                return []
            with host.serving(variant) as server:
                variant.workload.reset(server)
                with noting_writes(server):
                    hashes.append(
                        np.fromiter(_spooled(variant.workload.answer_rows(server), file), "i8")
                    )
        found = []
        for variant, file, ours, theirs in zip(pair, (one, two), hashes, hashes[::-1], strict=True):
            file.seek(0)
            surplus = np.flatnonzero(_times(ours, ours) > _times(ours, theirs))
            row = next(islice(file, surplus[0], None)).rstrip("\n") if surplus.size else "none"
            if surplus.size and (copies := _times(ours[surplus[:1]], theirs)[0]):
                row = f"a copy of {row}, beyond the {copies:,} that both have"
            found.append((_who(variant), row))
        return found


def _spooled(rows: Iterator[str], file: IO[str]) -> Iterator[int]:
    for row in rows:
        print(row if len(row) <= LONGEST_ROW else f"{row[:LONGEST_ROW]}...", file=file)
        yield hash(row)


def _times(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """How often each of the wanted values occurs."""
    ordered = np.sort(among)
    return np.searchsorted(ordered, wanted, "right") - np.searchsorted(ordered, wanted, "left")


def _who(variant: Variant) -> str:
    return f"{variant.label} on {variant.build.info.digest[:8]}"

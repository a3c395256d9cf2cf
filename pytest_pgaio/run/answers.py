"""A fast wrong answer is no result, so a workload must return the same rows wherever it runs."""

from collections.abc import Callable

from ..hosts.host import Host, Variant
from ..system.errors import PgaioError

_CIRCUMSTANCES = ("settings", "one_core", "cache", "goes_async")
RERUNS = 4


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
        raise PgaioError(f"wrong answer: {ours} returned other rows than {theirs} did{remedy}")


def _who(variant: Variant) -> str:
    return f"{variant.label} on {variant.build.info.digest[:8]}"

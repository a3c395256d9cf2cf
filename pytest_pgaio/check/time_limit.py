"""Sharing a check's time between its timed gates and its search."""

from collections.abc import Callable, Generator, Sequence

from ..run.scheduler import Scheduler, Standing, T

TIMING_SHARE = 0.6
"""Of what the exact gates leave. No timed gate is begun that would end after it."""
MOST_A_GATE = 30
"""Seconds, unless it stands over its bound."""


class TimeLimit(Scheduler):
    """It takes one gate at a time: a few verdicts say more than many first rounds."""

    def __init__(self, seconds: float, clock: Callable[[], float]) -> None:
        super().__init__(0, 0, clock)
        self._end = self._end_of_timing = clock() + seconds

    @property
    def remaining(self) -> float:
        return max(0, self._end - self._clock())

    def has_room_for(self, seconds: float) -> bool:
        return self._clock() + seconds < self._end_of_timing

    def run(
        self, tasks: Sequence[T], watch: Callable[[], None] = lambda: None
    ) -> Generator[T, None, None]:
        self._end_of_timing = self._clock() + TIMING_SHARE * self.remaining
        for task in tasks:
            self.left = MOST_A_GATE
            yield from super().run([task], watch)

    def _goes_on(self, standing: Standing, seconds: float, left: float) -> bool:
        """A gate's first turn is where it learns that there is no room for it."""
        in_time = not standing.rounds or self.remaining > 0
        return in_time and super()._goes_on(standing, seconds, left)

"""An experiment: named variants, sampled one numbered round at a time."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from ..record.gate import Evidence, Side
from ..record.sample import Sample
from ..servers.host import Host, Variant
from .answers import Answers
from .scheduler import Standing


class Experiment(ABC):
    """No server runs between two rounds, so it can be set aside for any time and resumed."""

    def __init__(self, host: Host, variants: Sequence[Variant], answers: Answers) -> None:
        self.host = host
        self.variants = {variant.name: variant for variant in variants}
        self.sides = {
            v.name: Side(label=v.label, setup=str(v.setup), build_name=v.build.info.name)
            for v in variants
        }
        self.first: list[str] = []
        self.sampling_seconds = 0.0
        self.rng = random.Random()
        self._answers = answers

    @property
    def rounds(self) -> int:
        return len(self.first)

    @abstractmethod
    def standing(self) -> Standing | None:
        """None once it needs no more rounds."""

    @abstractmethod
    def step(self) -> None:
        """Take the next round."""

    @abstractmethod
    def evidence(self) -> Evidence:
        """What has been found so far."""

    def diagnose(self) -> list[str]:
        """Look closer at a gate that did not pass, without changing its findings. Returns notes."""
        return []

    def shuffled(self, names: Iterable[str]) -> list[str]:
        order = list(dict.fromkeys(names))
        self.rng.shuffle(order)
        return order

    def take_round(self, order: Sequence[str]) -> dict[str, Sample]:
        """One sample of each of these variants, in this order."""
        started = time.monotonic()
        taken = self.host.sample([self.variants[name] for name in order])
        self.sampling_seconds += time.monotonic() - started
        self.first.append(order[0])
        samples = {}
        for name, (sample, settings, build) in zip(order, taken, strict=True):
            self._answers.check(self.host, self.variants[name], sample.answer)
            samples[name] = sample.model_copy(update={"round": self.rounds})
            side = self.sides[name]
            side.samples.append(samples[name])
            side.settings, side.build = settings, build
        return samples

"""An experiment: named variants, sampled one numbered round at a time."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from ..builds.build import Build
from ..hosts.host import Host, Taken, Variant
from ..record.gate import Evidence, Side
from ..record.sample import Sample
from .answers import Answers
from .scheduler import Standing

# 18 raised these defaults from 1 and 10, which alone would pass for a gain from AIO.
_ACROSS_MAJORS = {"effective_io_concurrency": "16", "maintenance_io_concurrency": "16"}


def like_for_like(builds: Iterable[Build]) -> Mapping[str, str]:
    """The settings that these builds need, as `Variant.defaults`, to be compared fairly."""
    return _ACROSS_MAJORS if len({build.info.major for build in builds}) > 1 else {}


class Experiment(ABC):
    """No server runs between two rounds, so it can be set aside for any time and resumed."""

    def __init__(self, host: Host, variants: Sequence[Variant], answers: Answers) -> None:
        self.host = host
        self.variants = {variant.name: variant for variant in variants}
        self.sides = {variant.name: _side_of(variant) for variant in variants}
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
        return self.keep_round(order, self.sample([self.variants[name] for name in order]))

    def sample(self, variants: Sequence[Variant]) -> list[Taken]:
        started = time.monotonic()
        taken = self.host.sample(variants)
        self.sampling_seconds += time.monotonic() - started
        return taken

    def keep_round(self, order: Sequence[str], taken: Sequence[Taken]) -> dict[str, Sample]:
        for name, (sample, settings, _) in zip(order, taken, strict=True):
            self.note(self.variants[name], sample.answer, settings, sample)
        self.first.append(order[0])
        return {name: self.sides[name].samples[-1] for name in order}

    def note(
        self, variant: Variant, answer: str | None, settings: dict[str, str], sample: Sample | None
    ) -> None:
        """Check and keep what a variant gave in the round that is under way."""
        self._answers.check(self.host, variant, answer)
        side = self.sides[variant.name]
        side.settings = settings
        if self.host.on_this_machine and not self.host.same_for_all_builds:
            side.build = variant.build.info.digest
        if sample:
            side.samples.append(sample.model_copy(update={"round": self.rounds + 1}))


def _side_of(variant: Variant) -> Side:
    """Before 18 there is no io_method, and a backend reads for itself whatever it is asked."""
    info = variant.build.info
    setup = str(variant.setup) if variant.setup.server or info.major >= 18 else "sync"
    return Side(label=variant.label, setup=setup, build_name=info.name)

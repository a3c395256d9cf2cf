"""One run on an ordinary server, with the probes that are too intrusive for a timed sample."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from ..hosts.host import Host, Variant
from ..record.counts import Counts
from ..record.measures import MEASURES, Metric
from ..record.sample import Sample
from ..servers import writes
from ..servers.base import Server
from ..system.errors import Unavailable
from ..workloads.base import Workload
from .base import CountResult, Figures, Probe, add_figures
from .table import PROBES


def observe(host: Host, variant: Variant) -> CountResult:
    """On a new server, and for a workload that writes on a new copy of the data."""
    figures: dict[str, float | Mapping[str, int]] = {}
    gaps: list[str] = []
    quiet = writes.QUIET if variant.workload.writes or variant.workload.may_write else {}
    probes = [probe for probe in PROBES if probe.suits(variant.workload)]
    with ExitStack() as stack:
        env = dict(variant.env)
        for probe in probes:
            env |= stack.enter_context(probe.serving())
        run, defaults = partial(_run, probes, figures, gaps), {**quiet, **variant.defaults}
        probed = replace(variant, defaults=defaults, timed=False, probe=run, env=env)
        ((sample, settings, _),) = host.sample([probed])
    figures |= _reported(sample)
    counts = Counts()
    exact = (name for name, row in MEASURES.items() if row.exact)
    add_figures(counts, {name: figures[name] for name in exact if name in figures})
    return CountResult(counts, sample.answer, settings, sample=sample, gaps=gaps)


def _run(
    probes: list[Probe],
    figures: dict[str, float | Mapping[str, int]],
    gaps: list[str],
    workload: Workload,
    server: Server,
) -> Sample:
    started = []
    for probe in probes:
        try:
            started.append((probe, probe.before(workload, server)))
        except Unavailable as cause:
            gaps.append(probe.lack(cause))
    sample = workload.run(server)
    for probe, before in started:
        try:
            figures |= _since(before, probe.take(workload, server))
        except Unavailable as cause:
            gaps.append(probe.lack(cause))
    return sample


def _since(before: Mapping[str, float], after: Figures) -> Figures:
    return {
        name: figure if isinstance(figure, Mapping) else max(0, figure - before.get(name, 0))
        for name, figure in after.items()
    }


def _reported(sample: Sample) -> Figures:
    """What the workload counted itself. It knows best, so this goes over what probes found."""
    metrics = dict(sample.metrics)
    if metrics.get(Metric.READS) and Metric.BYTES_READ in metrics:
        metrics[Metric.READ_SIZE] = round(metrics[Metric.BYTES_READ] / metrics[Metric.READS])
    return {**metrics, **sample.parts}

"""One run on an ordinary server, with the probes that are too intrusive for a timed sample."""

from contextlib import ExitStack
from dataclasses import replace

from ..hosts.host import Host, Variant
from ..record.counts import Counts
from ..record.measures import MEASURES, Metric
from ..record.sample import Sample
from ..servers.base import Server
from ..workloads.base import Workload
from .base import CountResult, Figures, Probing, add_figures
from .table import PROBES
from .totals import QUIET


def observe(host: Host, variant: Variant) -> CountResult:
    """On a new server, and for a workload that writes on the data as it was loaded."""
    probing = Probing(PROBES, variant.workload)

    def run(workload: Workload, server: Server) -> Sample:
        probing.begin(server)
        sample = workload.run(server)
        probing.end(server)
        return sample

    quiet = QUIET if variant.workload.writes or variant.workload.may_write else {}
    with ExitStack() as stack:
        env, defaults = dict(variant.env), {**quiet, **variant.defaults}
        for probe in probing.probes:
            env |= stack.enter_context(probe.serving(host.resources.cache))
        probed = replace(variant, defaults=defaults, timed=False, probe=run, env=env)
        ((sample, settings, _),) = host.sample([probed])
    figures, counts = {**probing.figures, **_reported(sample)}, Counts()
    exact = (name for name, row in MEASURES.items() if row.exact)
    add_figures(counts, {name: figures[name] for name in exact if name in figures})
    return CountResult(counts, sample.answer, settings, sample=sample, gaps=probing.gaps)


def _reported(sample: Sample) -> Figures:
    """What the workload counted itself. It knows best, so this goes over what probes found."""
    metrics = dict(sample.metrics)
    if metrics.get(Metric.READS) and Metric.BYTES_READ in metrics:
        metrics[Metric.READ_SIZE] = round(metrics[Metric.BYTES_READ] / metrics[Metric.READS])
    return {**metrics, **sample.parts}

"""One run on an ordinary server, with the probes that are too intrusive for a timed sample."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..disks.plain import Disk
from ..hosts.host import Host, Taken, Variant
from ..hosts.local_host import LocalHost
from ..record.counts import Counts
from ..record.measures import MEASURES, Metric
from ..record.sample import Sample
from ..servers import buffers
from ..servers.base import Server
from ..servers.local import LocalServer
from ..workloads.base import Workload
from ..workloads.query import Reader
from .base import CountResult, Figures, Probing, add_figures, noting_gap
from .held import HeldServer
from .table import PROBES
from .totals import QUIET


class SharedServer(HeldServer[LocalServer]):
    """For our own workloads that only read. Each run gets a new backend and empty buffers."""

    @staticmethod
    def suits(host: LocalHost, variant: Variant) -> bool:
        workload = variant.workload
        reads = isinstance(workload, Reader) and not (workload.writes or workload.may_write)
        plain = type(host.resources.disk_for(workload)) is Disk and not workload.with_more_work()
        usable = workload.is_ours and variant.build.has_module("pg_buffercache")
        return reads and plain and usable and host.is_small(variant)

    def sample(self, variants: Sequence[Variant]) -> list[Taken]:
        (self.variant,) = variants
        workload, probe, server = self.variant.workload, self.variant.probe, self.server
        assert probe
        with self.watched():
            buffers.evict(server, None)
            server.disconnect()
            workload.reset(server)
            return [Taken(probe(workload, server), server.settings, None)]

    def _make(self, folder: Path) -> LocalServer:
        return LocalServer(self._host.resources.workspace, folder, self._host.launch(self.variant))


def observe(host: Host, variant: Variant, shared: SharedServer | None = None) -> CountResult:
    """Unless it is `shared`, on a new server. One that writes has the data as it was loaded."""
    probing = Probing(PROBES, variant.workload)

    def run(workload: Workload, server: Server) -> Sample:
        probing.begin(server)
        sample = workload.run(server)
        probing.end(server)
        return sample

    quiet = QUIET if variant.workload.writes or variant.workload.may_write else {}
    with ExitStack() as stack:
        env, defaults = dict(variant.env), {**quiet, **variant.defaults}
        suiting, probing.probes = probing.probes, []
        for probe in suiting:
            with noting_gap(probe.measures, probing.gaps):
                env |= stack.enter_context(probe.serving(host.resources.cache))
                probing.probes.append(probe)
        probed = replace(variant, defaults=defaults, timed=False, probe=run, env=env)
        ((sample, settings, _),) = (shared or host).sample([probed])
    figures, counts = {**probing.figures, **_reported(sample)}, Counts()
    exact = (name for name, row in MEASURES.items() if row.exact)
    add_figures(counts, {name: figures[name] for name in exact if name in figures})
    return CountResult(
        counts, sample.answer, settings, sample=sample, gaps=probing.gaps, shared=bool(shared)
    )


def _reported(sample: Sample) -> Figures:
    """What the workload counted itself. It knows best, so this goes over what probes found."""
    metrics = dict(sample.metrics)
    if metrics.get(Metric.READS) and Metric.BYTES_READ in metrics:
        metrics[Metric.READ_SIZE] = round(metrics[Metric.BYTES_READ] / metrics[Metric.READS])
    return {**metrics, **sample.parts}

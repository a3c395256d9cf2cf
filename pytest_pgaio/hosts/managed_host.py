"""Servers that we do not own. The first is every gate's control."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property

from ..builds.build import Build, ask
from ..builds.conda import provision
from ..record.gate import Side
from ..record.measures import Metric
from ..servers.base import Server
from ..servers.managed import Managed
from ..servers.settings import Setup
from ..system.errors import Unavailable
from ..verdict import wording
from ..workloads.base import Workload
from .host import Host, Resources, Taken, Variant


class ManagedHost(Host):
    on_this_machine = False

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._servers: dict[str, Managed] = {}
        with ExitStack() as stack:
            for label, conninfo in resources.servers.items():
                self._servers[label] = Managed(label, conninfo, resources.workspace, self._client)
                stack.callback(self._servers[label].close)
            self._stack = stack.pop_all()

    @cached_property
    def _client(self) -> Build:
        """Our builds from source have no TLS, which most managed servers insist on."""
        client = self.resources.client
        return (
            client
            if ask(client.bindir, "ssl_library") == "OpenSSL"
            else provision(self.resources.cache)
        )

    def takes(self, workload: Workload) -> bool:
        return bool(self._servers)

    def control(self, workload: Workload, against: Setup | Workload | None) -> Setup:
        special = workload.one_core or workload.settings or workload.disk_latency
        if special or not isinstance(against, Setup):
            raise Unavailable("it needs a server of our own, whose settings and counters we hold")
        return Setup.managed(next(iter(self._servers)))

    def sample(self, variants: Sequence[Variant]) -> list[Taken]:
        # Loading a data set takes long, and must not come between the samples of a pair.
        for variant in variants:
            with self.serving(variant):
                pass
        taken = []
        for variant in variants:
            with self.serving(variant) as server:
                variant.workload.reset(server)
                sample = variant.workload.run(server)
            taken.append(Taken(sample, self._servers[variant.setup.server].settings, None))
        return taken

    def serving(self, variant: Variant) -> AbstractContextManager[Server]:
        workload, data = variant.workload, variant.workload.dataset()
        managed = self._servers[variant.setup.server]
        key = f"{data.key}-{workload.writes}"
        return managed.serving(key, data.create, self.resources.deadline(workload))

    def describe(self) -> dict[str, str]:
        return {
            label: f"PostgreSQL {m.version // 10000}.{m.version % 10000}, io_method "
            f"{m.settings.get('io_method', 'none')}, round trip {wording.seconds(m.round_trip)}"
            for label, m in self._servers.items()
        }

    def remarks(self, workload: Workload, sides: Mapping[str, Side]) -> Iterator[str]:
        for side in sides.values():
            if (managed := self._servers.get(side.setup)) and side.cost:
                latency = side.medians("metrics").get(Metric.LATENCY_MEAN, side.cost * 1e3) / 1e3
                if (share := workload.round_trips * managed.round_trip / latency) > 0.33:
                    yield (
                        f"round trips of {wording.seconds(managed.round_trip)} to {side.label} are "
                        f"{min(share, 1):.0%} of the latency and swamp it; run closer to the server"
                    )

    def close(self) -> None:
        self._stack.close()

"""No server at all: fio reads a file in the run's folder."""

from collections.abc import Sequence

from ..builds.conda import tool
from ..workloads.base import Standalone, Workload
from .host import Host, Taken, Variant


class StandaloneHost(Host):
    same_for_all_builds = "fio measures the kernel and the CPU, which two builds have in common"

    def takes(self, workload: Workload) -> bool:
        return isinstance(workload, Standalone)

    def sample(self, variants: Sequence[Variant]) -> list[Taken]:
        resources, taken = self.resources, []
        program = str(tool(resources.cache, "fio"))
        for workload in (variant.workload for variant in variants):
            assert isinstance(workload, Standalone)
            sample = workload.run_alone(resources.workspace, program, resources.deadline(workload))
            taken.append(Taken(sample, {}, None))
        return taken

"""A run's folder, limits and hosts, set up from the options."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from ..builds.build import Build
from ..disks.stack import Disks
from ..options.table import Options
from ..record.sample import Sample
from ..system.cache import Cache
from ..system.errors import PgaioError, Unavailable
from ..system.workspace import Workspace
from ..workloads.base import Workload
from .host import Host, Resources, Variant
from .local_host import LocalHost
from .logs import Logs
from .managed_host import ManagedHost
from .standalone_host import StandaloneHost

HOSTS: list[type[Host]] = [ManagedHost, StandaloneHost]
"""A workload runs on the first that takes it, and otherwise on a server of our own."""


class Hosts:
    def __init__(
        self,
        options: Options,
        cache: Cache,
        subject: Build,
        stack: ExitStack,
        others: Sequence[Build] = (),
    ) -> None:
        self.subject = subject
        self.cache = cache
        self.workspace = Workspace(options.datadir, cache.root)
        stack.callback(self.workspace.close)
        disks = Disks(self.workspace, cache)
        try:
            disk = disks.get(options.disk)
        except Unavailable as error:  # It was asked for, so nothing may be skipped in its place.
            raise PgaioError(str(error)) from None
        self.resources = Resources(
            self.workspace,
            cache,
            disks,
            disk,
            subject,
            Logs(options.logs, cache.say),
            options.set,
            options.server,
            options.timeout,
            (subject, *others),
        )
        self.local = LocalHost(self.resources)
        special = [stack.enter_context(closing(kind(self.resources))) for kind in HOSTS]
        self.hosts = [*special, self.local]

    def host_for(self, workload: Workload) -> Host:
        return next(host for host in self.hosts if host.takes(workload))

    def sample(self, variant: Variant) -> Sample:
        """A single sample, outside any experiment."""
        return self.host_for(variant.workload).sample([variant])[0].sample

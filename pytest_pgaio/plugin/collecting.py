"""The hooks that turn tests into a selection of gates."""

from collections.abc import Generator
from typing import Any

import pytest

from ..options.table import OPTIONS
from ..record.gate_id import GateId, matches
from ..record.run_record import Shard
from ..run.context import Context
from ..run.gates import Selection
from ..run.kinds import INSTRUCTIONS, REGRESS
from ..run.patch import changes_of_run, joins, usual_setup
from ..run.task import Label
from ..system.errors import PgaioError, unknown
from . import selection
from .configuration import as_usage_error, command, overridden
from .reserve import Reserve, is_reserved, sql_test_of
from .selection import is_gate, is_timed, name_of

_PATTERN_OPTIONS = ("gate", "without", "bound", "build_bound", "stored_bound", "accept")


class Collecting:
    def __init__(self, config: pytest.Config, context: Context, fault: PgaioError | None) -> None:
        self.fault = fault
        """Raised during collection, it would be shown as a traceback, so it waits."""
        self.shard: Shard | None = None
        self.reserve = Reserve(config, context)
        self._config = config
        self._context = context
        self._options = context.options
        self._names: set[str] = set()
        self._outside: list[pytest.Item] = []
        """Instruction gates that the profile leaves out, and that a patch can bring in."""
        self._share = 1
        self._left_out: dict[str, str] = {}

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        if self.fault:
            return
        sizes = self._options.sizes
        own = {str(mark.args[0]) for mark in metafunc.definition.iter_markers("parametrize")}
        for name in metafunc.fixturenames:
            if isinstance(cells := sizes.get(name), tuple) and name not in own:
                metafunc.parametrize(name, cells)
        mark = selection.marked(metafunc.definition)
        usual = mark.get("workers", ("auto",))
        workers: Any = sizes["swept_workers"] if mark.get("sweep") else usual
        try:
            if REGRESS.fixture in metafunc.fixturenames:
                self.reserve.parametrize(metafunc)
            else:
                metafunc.parametrize("pgaio_setup", self._context.setups(workers), ids=str)
        except PgaioError as error:
            self.fault = error

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        made = yield
        if not isinstance(made, list):
            return made
        ours = [item for item in made if selection.setup_of(item)]
        self._names.update(name_of(item) for item in ours if is_gate(item))
        left_out = {item for item in ours if not selection.in_profile(item, self._options)}
        self._outside += [i for i in ours if i in left_out and selection.kind_of(i) is INSTRUCTIONS]
        left_out.update(self.reserve.hide(item for item in ours if item not in left_out))
        return [item for item in made if item not in left_out]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        with as_usage_error():
            if self.fault:
                raise self.fault
            chosen = self._chosen([*items, *self.reserve.items])
            self._check_patterns(chosen)
            chosen = self.reserve.take(chosen)
            chosen = sorted([*chosen, *self._joining(chosen)], key=selection.turn)
            gates = [item for item in chosen if is_gate(item)]
            selection.check_unique(gates)
        self._share = max(self._options.share or 1, sum(map(is_timed, gates)))
        if self._options.shard:
            index, count = self._options.shard
            self.shard = Shard(index=index, count=count, all_gates=list(map(name_of, gates)))
            shards = selection.shard_of(gates, self._options, count)
            chosen = [item for item in chosen if shards.get(name_of(item), 1) == index]
        if self._config.pluginmanager.hasplugin("rerunfailures"):
            # A second try at the same bound would break the chance of a false pass.
            for item in gates:
                item.add_marker(pytest.mark.flaky(reruns=0), append=False)
        if deselected := set(items) - {*chosen, *self.reserve.items}:
            self._config.hook.pytest_deselected(items=list(deselected))
        items[:] = chosen

    def pytest_warning_recorded(self, warning_message: Any) -> None:
        """pytest only warns of a misspelt setting, and the run would then judge without it."""
        _, found, key = str(warning_message.message).strip().partition("Unknown config option: ")
        if found and key.startswith(("pgaio", "io_method", "io_workers")):
            self.fault = self.fault or unknown("setting", key, (option.key for option in OPTIONS))

    def selected(self, gates: list[pytest.Item]) -> Selection:
        return Selection(
            list(map(name_of, gates)),
            [plan for item in gates if (plan := selection.plan_of(item, self._options))],
            sum(map(is_timed, gates)),
            self._share,
            self.shard,
            command(self._config, selection=True),
            command(self._config, "--update-baselines", selection=True),
            self._config.rootpath,
            self._left_out,
            overridden(self._config),
        )

    def label(self, item: pytest.Item, kind: str, *, exact: bool) -> Label:
        extra = (f"--pgaio-gate={name_of(item)}", f"--pgaio-share={self._share}")
        rerun = command(self._config, *extra, selection=False)
        return Label(item.nodeid, name_of(item), kind, exact, rerun)

    def families(self) -> set[str] | None:
        """Those of every gate that exists, or None if only some were collected."""
        return {GateId.parse(name).family for name in self._names} if self._whole else None

    @property
    def _whole(self) -> bool:
        config = self._config
        narrowed = any(config.getoption(name, None) for name in ("ignore", "ignore_glob", "lf"))
        return config.args_source != pytest.Config.ArgsSource.ARGS and not narrowed

    def _chosen(self, items: list[pytest.Item]) -> list[pytest.Item]:
        options = self._options
        chosen = [
            item
            for item in sorted(items, key=selection.turn)
            if not options.gate or any(matches(p, name_of(item)) for p in options.gate)
        ]
        if options.exact:
            chosen = [item for item in chosen if not is_timed(item)]
        for pattern in options.without:
            unwanted = {item for item in chosen if matches(pattern, name_of(item))}
            chosen = [item for item in chosen if item not in unwanted]
            if any(not is_reserved(item) or sql_test_of(item) for item in unwanted):
                self._left_out[pattern] = "--pgaio-without"
        chosen, lack = selection.with_a_disk(chosen, options)
        if lack:
            self._left_out["the latency gates"] = lack
        return chosen

    def _joining(self, chosen: list[pytest.Item]) -> list[pytest.Item]:
        """The cells outside the profile that run changed code, unless tests were named."""
        config, context = self._config, self._context
        setups = [setup for item in chosen if (setup := selection.setup_of(item))]
        named = self._options.gate or any("::" in argument for argument in config.args)
        if named or config.option.collectonly or config.getoption("lf", False):
            return []
        outside = self._outside if INSTRUCTIONS in map(selection.kind_of, chosen) else []
        names = [name_of(item) for item in chosen]
        if not outside or not (changes := changes_of_run(context, config.rootpath, names)):
            return []
        method = usual_setup(setups).method
        joining = [
            item
            for item in outside
            if (plan := selection.plan_of(item, self._options))
            and joins(plan, changes.files, method)
        ]
        if marks := config.pluginmanager.get_plugin("mark"):  # It applies -k and -m.
            marks.pytest_collection_modifyitems(items=joining, config=config)
        return self._chosen(joining)

    def _check_patterns(self, items: list[pytest.Item]) -> None:
        config, options = self._config, self._options
        for name in _PATTERN_OPTIONS if self._names else ():
            certain = self._whole or bool(config.getoption(f"pgaio_{name}"))
            patterns = self.reserve.checkable(getattr(options, name), needed=name == "gate")
            selection.check_patterns(patterns, self._names, certain=certain)
        # --lf drops the gates that passed, and configuration may name gates in other files.
        named = options.gate if self._whole else config.getoption("pgaio_gate")
        if named and not config.getoption("lf", False):
            selection.check_named_gates_run(named, items)

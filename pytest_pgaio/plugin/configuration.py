"""Options from pytest's command line and configuration, and the commands that repeat them."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import pytest

from ..builds.patch_files import patch_paths
from ..options.row import Option
from ..options.table import OPTIONS, Options, parse_options
from ..report.text import printable
from ..run.gates import report_paths
from ..servers.config_file import config_files
from ..servers.managed import parse_conninfo
from ..system.errors import PgaioError
from ..system.outputs import STANDARD_OUTPUT, check_outputs


def read_options(config: pytest.Config) -> Options:
    """The command line goes over the configuration; lists take the lines of both."""
    given: dict[str, Any] = {}
    for option in OPTIONS:
        typed, configured = config.getoption(option.key), _configured(config, option)
        value = configured if typed is None else typed
        if option.kind == "list":
            value = [*(configured or ()), *(typed or ())] or None
        base = config.invocation_params.dir if typed or not config.inipath else config.rootpath
        if value and option.kind == "paths":
            value = [base / Path(word).expanduser() for word in value]
        if value is not None and option.kind == "path":
            value = STANDARD_OUTPUT if value == "-" else base / Path(value).expanduser()
        if value is not None:
            given[option.name] = value
    options = parse_options(given)
    for label, _, conninfo in (s.partition("=") for s in config.getoption("pgaio_server") or ()):
        if not conninfo.strip().startswith("env:") and any(
            key.endswith("password") for key in parse_conninfo(label, conninfo)
        ):
            raise PgaioError(
                "--pgaio-server: a password on the command line shows in the process list; "
                "write LABEL=env:NAME, or use ~/.pgpass"
            )
    _check_outputs(config, options)
    return options


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except PgaioError as error:
        raise pytest.UsageError(printable(str(error))) from None
    except OSError as error:
        raise pytest.UsageError(f"pgaio: {error}") from None


def overridden(config: pytest.Config) -> list[str]:
    """Warnings for what stands twice on the command line, where someone may expect both to run."""
    given: dict[str, list[str]] = {"--pgaio-reference": [], "--pgaio-set": []}
    for word, following in pairwise([*map(str, config.invocation_params.args), ""]):
        flag, equals, value = word.partition("=")
        if flag in given:
            given[flag].append(value if equals else following)
    warnings = []
    if len(builds := list(dict.fromkeys(given["--pgaio-reference"]))) > 1:
        both = shlex.join(word for build in builds for word in ("--build", build))
        warnings.append(
            f"only the last --pgaio-reference counts; to compare them all, run pgaio compare {both}"
        )
    settings: dict[str, list[str]] = {}
    for name, _, value in (line.partition("=") for line in given["--pgaio-set"]):
        settings.setdefault(name.strip().lower(), []).append(value.strip())
    for name, values in settings.items():
        if len(set(values)) > 1:
            varied = shlex.quote(f"{name}={','.join(dict.fromkeys(values))}")
            warnings.append(
                f"only the last --pgaio-set of {name} counts; to compare its values, run "
                f"pgaio compare --vary {varied}"
            )
    return warnings


def command(config: pytest.Config, *extra: str, selection: bool) -> str:
    """This run's command without its outputs, with or without its choice of gates."""
    words = ["pytest"]
    for flag, name in (("-c", "inifilename"), ("--rootdir", "rootdir")):
        words += [flag, str(value)] if (value := config.getoption(name)) else []
    for override in config.getoption("override_ini") or ():
        words += ["-o", override] if not override.startswith("pgaio_server") else []
    if config.args_source == pytest.Config.ArgsSource.ARGS:
        if config.getoption("pyargs"):
            words.append("--pyargs")
        words += [arg if selection else arg.partition("::")[0] for arg in config.args]
    if selection and (keyword := config.getoption("keyword")):
        words += ["-k", keyword]
    for option in OPTIONS:
        typed = config.getoption(option.key)
        repeated = option.scope != "invocation" or (selection and option.name == "gate")
        if typed is not None and repeated:
            values = typed if option.repeats else [typed]
            words += [option.flag if v is True else f"{option.flag}={v}" for v in values]
    return shlex.join([*words, *extra])


def _check_outputs(config: pytest.Config, options: Options) -> None:
    """Before anything is built or measured. pytest's own outputs must not clash with ours."""
    files = report_paths(options)
    for flag, name in (("--junitxml", "xmlpath"), ("--benchmark-json", "benchmark_json")):
        if isinstance(path := config.getoption(name, None), str | Path):
            files[flag] = Path(os.path.expandvars(path)).expanduser()
    folders = {"--pgaio-logs": options.logs}
    if options.update_baselines and not options.shard:
        folders["--pgaio-baselines"] = options.baselines or config.rootpath / "baselines"
    inputs = [*patch_paths(options.patches), *config_files(options.config)]
    inputs += [config.inipath] if config.inipath else []
    check_outputs(files, folders=folders, inputs=inputs)


def _configured(config: pytest.Config, option: Option) -> Any:
    try:
        value = config.getini(option.key)
    except (TypeError, ValueError):
        value = Ellipsis
    forms = {"flag": (bool, "true or false"), "list": (list, "a list of strings")}
    kind, form = forms.get("list" if option.repeats else option.kind, (str, "a string, in quotes"))
    if kind is str and type(value) in (int, float, list):
        value = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    lines = value if isinstance(value, list) else []
    if value is not None and not (isinstance(value, kind) and all(type(v) is str for v in lines)):
        raise PgaioError(f"{option.key} in {config.inipath} must be {form}")
    return None if value == "" else value

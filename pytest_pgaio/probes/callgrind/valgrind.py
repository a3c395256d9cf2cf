"""valgrind itself: where it comes from, how it is called, and what its counts depend on."""

import os
import platform
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from ...builds import conda
from ...builds.build import Build, digest_of
from ...builds.preload import compile_library
from ...system.cache import Cache
from ...system.errors import PgaioError, Unavailable
from ...system.workspace import Workspace
from .bindings import LEFT_OUT, MARK, ZERO, unbound
from .reader import HOOKS_FILE

HOOKS = Path(__file__).with_name(HOOKS_FILE)

OPTIONS = (
    *("--tool=callgrind", "--command-line-only=yes", "--quiet", "--vgdb=no"),
    *("--read-inline-info=no", "--fair-sched=try", "--dump-line=yes", "--separate-recs=1"),
    *("--compress-pos=no", "--collect-systime=yes", f"--dump-before={MARK}"),
    # A new process would inherit the postmaster's counts.
    "--dump-before=fork_process",
    *("--toggle-collect=pgaio_hook_left_out", "--toggle-collect=handle_sig_alarm"),
    *("--toggle-collect=pgaio_hook_uncounted_*", "--toggle-collect=pgaio_hook_event_*"),
    # Given the same pattern twice, callgrind forgets the first option.
    "--separate-callers12=*_hook_event_*",
    # What callgrind skips, it does not forget when it is told to.
    "--skip-plt=no",
    *("--collect-atstart=yes", "--collect-bus=yes", "--sigill-diagnostics=yes"),
)

# `rep stosb` and `rep movsb` would count as one instruction a byte.
TUNABLES = ":".join(f"glibc.cpu.x86_rep_{name}_threshold={2**31}" for name in ("stosb", "movsb"))


@dataclass(frozen=True)
class Valgrind:
    program: Path
    hooks: Path
    """The library that is made from `HOOKS`."""
    platform: str
    """All that counts depend on, apart from the build."""

    def command(self, folder: Path) -> list[str]:
        """What goes before a program, for callgrind to write its files into `folder`."""
        # Without a server to ask for symbols, valgrind stays off the network.
        env = [f"TMPDIR={folder}", f"GLIBC_TUNABLES={TUNABLES}", "DEBUGINFOD_URLS="]
        env.append(f"LD_PRELOAD={self.hooks}")
        files = f"--callgrind-out-file={str(folder).replace('%', '%%')}/%p"
        return ["env", "-u", "VALGRIND_LIB", *env, str(self.program), *OPTIONS, files]

    def toolchain(self, build: Build, banner: str) -> str:
        """`banner` is the server's version(), which names the compiler."""
        compiler = re.search(r"compiled by (.*), \d+-bit", banner)
        flags = [
            flag
            for flag in build.paths.get("CFLAGS", "").split()
            if flag.startswith(("-f", "-m")) and "prefix-map" not in flag
        ]
        options = " ".join([*build.info.options, f"flags-{digest_of(sorted(set(flags)))[:6]}"])
        parts = [compiler[1] if compiler else "unknown compiler", options, self.platform]
        # What we could not leave out would be counted on one side only.
        missing = sorted(unbound(build.bindir / "postgres").intersection(LEFT_OUT))
        return "; ".join([*parts, *(f"a server without {name}" for name in missing)])


def find_valgrind(cache: Cache, workspace: Workspace) -> Valgrind:
    """conda-forge's, or else the one on PATH. Raises Unavailable where none can run."""
    if sys.platform != "linux":
        raise Unavailable("counting instructions needs valgrind, and so Linux")
    try:
        program = conda.package(cache, "valgrind") / "bin" / "valgrind"
    except PgaioError as error:
        if not (installed := shutil.which("valgrind")):
            raise Unavailable(f"there is no valgrind: {error}") from None
        program = Path(installed)
    folder = workspace.new_folder("callgrind")
    try:
        hooks = compile_library(cache, HOOKS, *hook_flags(program))
        trial = [*Valgrind(program, hooks, "").command(folder), "true"]
        workspace.run(trial, cwd=folder, owner=workspace.owner)
        version = workspace.run([program, "--command-line-only=yes", "--version"]).strip()
    except PgaioError as error:
        cause = " ".join(str(error).split())
        raise Unavailable(f"valgrind cannot run here: {cause}") from None
    finally:
        shutil.rmtree(folder)
    return Valgrind(program, hooks, f"{' '.join(platform.libc_ver())}; {_processor()}; {version}")


def hook_flags(valgrind: Path) -> list[str]:
    left_out = " ".join(f"LEAVE_OUT({name})" for name in LEFT_OUT)
    return [f"-I{valgrind.parents[1] / 'include'}", f"-DLEFT_OUT={left_out}", f'-DZERO="{ZERO}"']


def _processor() -> str:
    """The C library and PostgreSQL choose code by these. valgrind hides any newer features."""
    features = set(Path("/proc/cpuinfo").read_text(errors="replace").split())
    chosen = sorted(features & {"sse4_2", "avx", "avx2", "crc32"})
    return " ".join([os.uname().machine, *chosen])

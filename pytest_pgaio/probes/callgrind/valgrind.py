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
from ...system.cache import Cache
from ...system.errors import PgaioError, Unavailable
from ...system.process import run
from ...system.workspace import Workspace
from .reader import HOOKS_FILE

HOOKS = Path(__file__).with_name(HOOKS_FILE)

MARK = "procsignal_sigusr1_handler"
"""callgrind starts a new file here. So SIGUSR1, which does no harm, marks any server process."""

NOT_COUNTED = (
    # Waiting for the client, for a latch or for a lock.
    *("secure_read", "secure_write", "WaitLatch", "WaitLatchOrSocket", "s_lock"),
    # Statistics are flushed by the clock, and entries are made anew after each flush.
    *("pgstat_report_stat", "pgstat_prep_pending_entry"),
    *("enable_timeout_after", "disable_timeout", "handle_sig_alarm"),
)
"""With all that they call. None may call another, since each only toggles the counting."""

OPTIONS = (
    *("--tool=callgrind", "--command-line-only=yes", "--quiet", "--vgdb=no"),
    *("--read-inline-info=no", "--fair-sched=try", "--dump-line=yes", "--separate-recs=1"),
    *("--compress-pos=no", "--collect-systime=yes", f"--dump-before={MARK}"),
    # A new process would inherit the postmaster's counts.
    "--dump-before=fork_process",
    *(f"--toggle-collect={function}" for function in NOT_COUNTED),
    *("--toggle-collect=pgaio_hook_uncounted_*", "--toggle-collect=pgaio_hook_event_*"),
    # Given the same pattern twice, callgrind forgets the first option.
    "--separate-callers12=*_hook_event_*",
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
        return f"{compiler[1] if compiler else 'unknown compiler'}; {options}; {self.platform}"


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
        hooks = _compile_hooks(cache, program)
        trial = [*Valgrind(program, hooks, "").command(folder), "true"]
        workspace.run(trial, cwd=folder, owner=workspace.owner)
        version = workspace.run([program, "--command-line-only=yes", "--version"]).strip()
    except PgaioError as error:
        cause = " ".join(str(error).split())
        raise Unavailable(f"valgrind cannot run here: {cause}") from None
    finally:
        shutil.rmtree(folder)
    return Valgrind(program, hooks, f"{' '.join(platform.libc_ver())}; {_processor()}; {version}")


def _compile_hooks(cache: Cache, valgrind: Path) -> Path:
    def make(entry: Path) -> None:
        compiler = shutil.which("cc") or conda.package(cache, "gcc") / "bin" / "gcc"
        # The reader knows this code by its file's name, which needs -g.
        flags = ["-O1", "-g", "-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-Wl,-Bsymbolic"]
        flags += ["-Wl,-z,now", "-fno-stack-protector", f"-I{valgrind.parents[1] / 'include'}"]
        run([compiler, *flags, "-o", entry / "hooks.so", HOOKS])

    return cache.get("tools", f"hooks-{digest_of([HOOKS, os.uname().machine])}", make) / "hooks.so"


def _processor() -> str:
    """The C library and PostgreSQL choose code by these. valgrind hides any newer features."""
    features = set(Path("/proc/cpuinfo").read_text(errors="replace").split())
    chosen = sorted(features & {"sse4_2", "avx", "avx2", "crc32"})
    return " ".join([os.uname().machine, *chosen])

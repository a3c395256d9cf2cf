"""Times `pgaio bisect` on 16 real commits: one plants a regression, and one does not compile.

python benchmarks/bisection.py SOURCE_TREE
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from plants import PLANTS, STREAM, copy_as_repository, git, plant

CULPRIT, BROKEN = 11, 8

with tempfile.TemporaryDirectory() as scratch:
    tree = Path(scratch) / "postgresql"
    copy_as_repository(Path(sys.argv[1]), tree)
    stream = tree / "src" / "backend" / STREAM
    plain = stream.read_text()
    for number in range(1, 17):
        edit = (
            "#error broken"
            if number == BROKEN
            else f"static int edit __attribute__((used)) = {number};"
        )
        stream.write_text(f"{plain}{edit}\n")
        if number == CULPRIT:
            plant(tree, PLANTS["sleepy-workers"])
        git(tree, "commit", "--quiet", "--all", f"--message=Commit {number}")
    command = [sys.executable, "-m", "pytest_pgaio.cli", "bisect", str(tree), "--good=HEAD~16"]
    started = time.monotonic()
    output = subprocess.check_output(
        [*command, "--bad=HEAD", "--gate=scan[seq-cached-worker-3]"], text=True
    )
print(f"{output}{time.monotonic() - started:.0f} s")
sys.exit(not output.endswith(f" Commit {CULPRIT}\n"))

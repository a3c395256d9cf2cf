"""Runs actionlint, from PATH or conda-forge, on every workflow. tox calls this."""

import subprocess
import sys
from pathlib import Path

from pytest_pgaio.builds.conda import tool
from pytest_pgaio.system.cache import Cache

workflows = sorted(Path(".github/workflows").glob("*.yml"))
sys.exit(subprocess.run([tool(Cache(print), "actionlint"), *workflows]).returncode)

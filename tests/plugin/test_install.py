import re
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, SUITE

import pytest_pgaio
from pytest_pgaio.disks import delayed
from pytest_pgaio.options.profiles import PROFILES
from pytest_pgaio.options.table import OPTIONS

DOCS = "\n".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
GATES = (ROOT / "docs" / "gates.md").read_text()


def test_the_wheel_runs_the_suite_against_its_shipped_baselines(project, tmp_path, monkeypatch):
    build = [sys.executable, "-m", "build", "--wheel", f"--outdir={tmp_path}", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site" / "pytest_pgaio" / "py.typed").exists()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    project.pytester.makeconftest(
        f"import pytest_pgaio; assert pytest_pgaio.__file__.startswith({str(tmp_path)!r})"
    )
    options = ("--io-method=sync", "-k", "counters", "--pgaio-html=report.html")
    result = project.run(*SUITE, *options, fresh=True)
    assert (result.ret, project.verdicts) == (0, {"scan_counters[seq-sync]": "pass"})
    assert "those shipped with pytest-pgaio" in result.text
    assert "PASS" in (project.path / "report.html").read_text()


def test_a_bare_pytest_in_the_checkout_collects_the_gates_and_loads_nothing_of_the_tests():
    command = [sys.executable, "-m", "pytest", "--io-method=all", "--co", "--trace-config"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "test_load[worker-3]" in output
    assert "tests/conftest.py" not in output


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", DOCS, re.DOTALL), ids=len)
def test_each_example_in_the_docs_runs(project, example):
    if "disk_latency" in example and (need := delayed.needs()):
        pytest.skip(need)
    project.pytester.makepyfile(test_example=example)
    result = project.run("--update-baselines", "--pgaio-bound=*=100")
    assert result.ret == 0
    assert result.parseoutcomes().keys() == {"passed"}


def test_the_configuration_in_the_docs_is_accepted(project):
    (project.path / "tox.ini").unlink()
    (example,) = re.findall(r"```toml\n(.*?)```", DOCS, re.DOTALL)
    project.pytester.makepyprojecttoml(example)
    assert project.run(*SUITE, "--collect-only").ret == 0


def test_the_docs_list_every_gate_with_the_smallest_profile_that_runs_it(project):
    listed = dict(re.findall(r"(?m)^\| `(\w+)` \| (smoke|quick|full) \|", GATES))
    suite = "".join(path.read_text() for path in ROOT.glob("pytest_pgaio/suite/*.py"))
    assert sorted(listed) == sorted(re.findall(r"(?m)^def test_(\w+)", suite))
    collected = {}
    for profile in ("full", "quick", "smoke"):
        result = project.run(*SUITE, "--io-method=all", f"--pgaio-profile={profile}", "--co", "-q")
        collected |= dict.fromkeys(re.findall(r"::test_(\w+)\[", result.text), profile)
    assert collected.items() <= listed.items()
    # These need PostgreSQL 19, a disk that only root can make, and a patch.
    absent = {"workers_grow", "latency", "recovery_latency", "regress"}
    assert listed.keys() - collected.keys() <= absent


def test_every_link_in_the_docs_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name} links to {name}#{anchor}"


def test_the_docs_name_every_option_size_and_public_name():
    names = [*(option.flag for option in OPTIONS), *PROFILES["full"].sizes, *pytest_pgaio.__all__]
    assert [name for name in names if name not in DOCS] == []
    assert all(getattr(pytest_pgaio, name) for name in pytest_pgaio.__all__)

"""Compiling PostgreSQL takes minutes, so the checkout here is a small meson project that installs
a real one, patched if its tree says so. benchmarks/ runs the same code on PostgreSQL's source."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, copy_build, git, wait_until

from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.builds.select import choose_builds
from pytest_pgaio.builds.sides import Source
from pytest_pgaio.builds.source import CompileError, compile_tree, toolchain
from pytest_pgaio.cli import main
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.system.cache import Cache
from pytest_pgaio.system.errors import PgaioError

GATE = "scan_counters[seq-sync]"
SMALL = "--pgaio-size=scan_mb=16"


def commit(tree, message, **files):
    for name, text in files.items():
        (tree / name.replace("_c", ".c")).write_text(text)
    git(tree, "add", "--all")
    git(tree, "commit", "--allow-empty", "-m", message)
    return git(tree, "rev-parse", "HEAD")


def snapshot(tree):
    return {path: path.stat().st_mtime_ns for path in tree.rglob("*")}


@pytest.fixture
def tree(tmp_path, stock, never_combining):
    try:
        toolchain()
    except PgaioError as error:
        pytest.skip(str(error))
    tree = tmp_path / "a checkout"
    tree.mkdir()
    git(tree, "init", "--initial-branch=master")
    (tree / "meson.build").write_text(
        "project('postgresql', 'c', version: '18.6')\n"
        "executable('unit', 'unit.c')\n"
        "meson.add_install_script('sh', meson.project_source_root() / 'install.sh')\n"
    )
    (tree / "meson_options.txt").write_text("option('cassert', type: 'boolean')\n")
    (tree / "install.sh").write_text(
        f'from="{stock.bindir.parent}"\n'
        f'[ -e "$MESON_SOURCE_ROOT/regression" ] && from="{never_combining.parent}"\n'
        'mkdir -p "$DESTDIR" && cp -al "$from" "$MESON_INSTALL_DESTDIR_PREFIX"\n'
        '[ ! -e "$MESON_SOURCE_ROOT/harmless" ] || touch "$MESON_INSTALL_DESTDIR_PREFIX/share/x"\n'
    )
    commit(tree, "Base", unit_c="int main(void) { return 0; }\n")
    return tree


def test_uncommitted_changes_are_judged_against_the_merge_base(gates, tree):
    base = git(tree, "rev-parse", "HEAD")
    git(tree, "switch", "--create", "patch")
    result = gates.run(f"--pgaio-source={tree}", "-k", "counters")
    assert "identical to its merge base with master" in result.text

    (tree / "regression").touch()
    before = snapshot(tree)
    assert gates.run(f"--pgaio-source={tree}", "-k", "counters").ret == 1
    assert (gates.record.subject.modified, gates.record.references[0].commit) == (True, base)
    assert snapshot(tree) == before


def test_liburing_is_turned_on_although_an_earlier_tree_did_not_know_it(tree, cache):
    compile_tree(cache, Checkout.at(tree))
    with (tree / "meson_options.txt").open("a") as options:
        options.write("option('liburing', type: 'feature')\n")
    with (tree / "meson.build").open("a") as project:
        project.write("if not get_option('liburing').enabled()\nerror('no liburing')\nendif\n")
    assert compile_tree(cache, Checkout.at(tree)).info.modified


def test_the_merge_base_is_the_nearest_and_never_the_branchs_own_remote(tree):
    git(tree, "switch", "--create", "REL_18_STABLE")
    stable = commit(tree, "Stable")
    git(tree, "switch", "--create", "patch")
    commit(tree, "Patch")
    git(tree, "update-ref", "refs/remotes/origin/patch", "HEAD")
    checkout = Checkout.at(tree)
    assert checkout.merge_base(checkout.base_branches()) == (stable, "REL_18_STABLE")


@pytest.mark.parametrize("clone", ["--filter=blob:none", "--filter=tree:0", "--depth=2"])
def test_partial_and_shallow_clones_and_their_worktrees_build_untouched(
    tree, tmp_path, cache, clone, monkeypatch
):
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    git(tree, "config", "uploadpack.allowFilter", "true")
    base = commit(tree, "Second", notes=f"only the base has this, in {tmp_path}")
    git(tree, "switch", "--create", "patch")
    commit(tree, "Patch", notes="patched", unit_c="int main(void) { return 1; }\n")
    git(tmp_path, "clone", clone, "--no-single-branch", tree.as_uri(), "clone")
    git(tmp_path / "clone", "worktree", "add", "--detach", tmp_path / "worktree")
    before = snapshot(tmp_path / "clone")
    source = Source(cache, tmp_path / "worktree")
    old = source.base_build("base")
    assert (old.info.commit, old.tree.read("notes")[:13]) == (base, "only the base")
    assert "+int main(void) { return 1; }" in source.patched.whole_diff(old.tree, "unit.c")
    assert snapshot(tmp_path / "clone") == before


def test_a_patch_applied_on_master_has_the_upstream_branch_as_its_base(tree, tmp_path, cache):
    git(tmp_path, "clone", tree, "clone")
    clone = tmp_path / "clone"
    (clone / "v1.patch").write_text("saved from a mail")
    with pytest.raises(PgaioError, match="identical to its merge base with origin/master"):
        assert Source(cache, clone).unpatched
    (clone / "unit.c").write_text("int main(void) { return 1; }\n")
    git(clone, "commit", "-m", "Patch", "unit.c")
    source = Source(cache, clone)
    assert source.unpatched[0].facts["commit"] == git(tree, "rev-parse", "HEAD")
    assert not source.patched.facts["modified"]


def test_meson_options_go_to_each_side_that_has_them(tree, cache):
    with (tree / "meson.build").open("a") as project:
        project.write("assert(get_option('cassert') and get_option('buildtype') == 'release')\n")
    commit(tree, "Want options")
    with (tree / "meson_options.txt").open("a") as options:
        options.write("option('lz4', type: 'feature')\n")
    with (tree / "meson.build").open("a") as project:
        project.write("assert(get_option('lz4').enabled())\n")
    given = {"cassert": "true", "buildtype": "release", "lz4": "enabled"}
    assert len(choose_builds(cache, [], Source(cache, tree, meson=given))) == 2
    with pytest.raises(PgaioError, match="unknown meson option 'lz44'; did you mean 'lz4'"):
        choose_builds(cache, [], Source(cache, tree, meson={"lz44": "enabled"}))


def test_gates_take_a_series_and_name_its_base_and_the_patch_that_moved_them(gates, tree):
    base = git(tree, "rev-parse", "HEAD")
    commit(tree, "Harmless", harmless="")
    commit(tree, "Broken", unit_c="#error\n")
    commit(tree, "Mended", unit_c="int main(void) { return 1; }\n")
    commit(tree, "Never combine", regression="")
    git(tree, "format-patch", "-v2", "-4", "-o", gates.path)
    commit(tree, "Later", notes="")
    options = (f"--pgaio-source={tree}", "--pgaio-patches=v2-*.patch", f"--pgaio-base={base}")
    result = gates.run(*options, "-k", "counters")
    assert (result.ret, gates.record.references[0].commit) == (1, base)
    assert f"base of the 4 patches: commit {base[:10]}" in result.text
    assert {step.last for step in gates.gate("counters").steps} == {4}
    assert 'patch 4, "Never combine": ' in result.text
    assert "does not build at patch 2" in result.text
    assert "'--pgaio-patches=v2-*.patch'" in gates.gate("counters").rerun


def test_a_build_knows_its_commits_place_as_far_as_the_clone_does(tree, tmp_path, cache):
    commit(tree, "Second")
    git(tmp_path, "clone", "--depth=1", tree.as_uri(), "shallow")
    whole, shallow = (
        compile_tree(cache, Checkout.at(p)).info for p in (tree, tmp_path / "shallow")
    )
    assert (whole.depth, shallow.depth) == (2, None)
    assert whole.commit_time == shallow.commit_time == int(git(tree, "log", "-1", "--format=%ct"))


def test_a_shallow_clone_that_may_hide_the_merge_base_is_warned_of(tree, tmp_path, cache, capsys):
    git(tree, "branch", "REL_18_STABLE")
    commit(tree, "The true base")
    git(tree, "switch", "--create", "patch")
    commit(tree, "Patch", notes="")
    git(tree, "switch", "master")
    for number in range(4):
        commit(tree, f"Later {number}")
    clone = tmp_path / "shallow"
    git(tmp_path, "clone", "--depth=3", "--no-single-branch", "-b", "patch", tree.as_uri(), clone)
    assert Source(cache, clone).unpatched
    assert "a nearer merge base" in capsys.readouterr().out


def test_a_tree_is_built_once_and_a_failed_build_shows_its_log(tree, cache, capsys):
    compile_tree(cache, Checkout.at(tree), "HEAD")
    capsys.readouterr()
    compile_tree(cache, Checkout.at(tree))
    assert "building" not in capsys.readouterr().out
    (tree / "unit.c").write_text("#error the planted fault\n")
    with pytest.raises(CompileError, match="the planted fault"):
        compile_tree(cache, Checkout.at(tree))


def test_a_restored_cache_compiles_only_what_changed(tree, scratch, monkeypatch):
    def build():
        with closing(Cache(print)) as cache:
            compile_tree(cache, Checkout.at(tree))

    monkeypatch.setenv("PGAIO_CACHE", str(scratch / "cache"))
    build()
    (scratch / "cache").rename(scratch / "saved")
    shutil.copytree(scratch / "saved", scratch / "cache", symlinks=True)
    (area,) = (scratch / "cache" / "sources").glob("18-*")
    before = snapshot(area)
    commit(tree, "Patch", notes="new")
    build()
    after = snapshot(area)
    assert (area / "src" / "notes").read_text() == "new"
    for path in (area / "src" / "unit.c", area / "build" / "unit"):
        assert after[path] == before[path]


def test_an_interrupted_build_leaves_no_half_and_the_next_one_works(gates, tree, tmp_path):
    hold, held = tmp_path / "hold", tmp_path / "held"
    hold.touch()
    with (tree / "install.sh").open("a") as script:
        script.write(f'touch "{held}"; while [ -e "{hold}" ]; do sleep 0.1; done\n')
    options = (f"--pgaio-source={tree}", "--pgaio-reference=HEAD", "-k", "counters")
    with gates.start(*options) as run:
        wait_until(held.exists)
        run.kill()
    hold.unlink()
    result = gates.run(*options)
    assert (result.ret, "both sides have the same code" in result.text) == (10, True)
    assert gates.verdicts == {"counters[worker-3]": "pass"}


def test_a_missing_tool_gives_the_install_line(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PgaioError, match=r"needs .*meson.*apt-get install"):
        toolchain()


def test_a_reference_that_is_the_same_build_is_said_to_be(gates):
    result = gates.run("-k", "counters", f"--pgaio-reference={gates.bindir}")
    assert result.ret == 0
    assert "both sides run the same build" in result.text


def test_a_server_that_runs_another_binary_is_caught(gates, scratch, stock):
    copy_build(stock.bindir, scratch / "pg")
    wrapper = scratch / "pg" / "bin" / "postgres"
    wrapper.unlink()
    wrapper.write_text(f'#!/bin/sh\nexec {stock.bindir}/postgres "$@"\n')
    wrapper.chmod(0o755)
    result = gates.run("-k", "counters", f"--pgaio-reference={wrapper.parent}")
    assert result.ret == 1
    assert "not the build's own" in result.text


def test_postgresql_17_is_a_reference_with_equal_data_and_settings(project):
    project.write("def test_scan(gate): gate(Scan(megabytes=16), against=None)")
    assert project.run("--pgaio-reference=17", "--pgaio-build-bound=scan=100").ret == 0
    ours, theirs = (side.settings for side in project.gate("scan").sides.values())
    assert "io_method" not in theirs
    for name in ("data_checksums", "effective_io_concurrency"):
        assert ours[name] == theirs[name]


def test_bisection_finds_the_culprit_past_a_commit_that_does_not_build(tree, capfd):
    good = git(tree, "rev-parse", "HEAD")
    commit(tree, "Harmless", notes="1")
    culprit = commit(tree, "Culprit", regression="")
    commit(tree, "Broken", unit_c="#error\n")
    commit(tree, "Mended", unit_c="int main(void) { return 0; }\n")
    commit(tree, "Later", notes="2")
    commit(tree, "Last", notes="3")
    before = snapshot(tree)
    arguments = ["bisect", str(tree), f"--good={good}", f"--gate={GATE}", f"--args={SMALL}"]
    assert main([*arguments, "--bad=HEAD"]) == 0
    output = capfd.readouterr().out
    assert f"confirmed against its parent: {culprit}" in output
    assert "does not build" in output
    assert snapshot(tree) == before
    assert main([*arguments, f"--bad={culprit}^"]) == 1
    assert "nothing to bisect" in capfd.readouterr().out


@pytest.fixture
def action(tree, tmp_path, cache):
    """Runs the action's main step on a shallow clone of a new branch, as a runner would."""
    (tmp_path / "pgaio-venv").symlink_to(Path(sys.executable).parents[1])
    (tmp_path / "pgaio-cache").symlink_to(cache.root)
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    (step,) = [step for step in action["runs"]["steps"] if step.get("id") == "gates"]

    def run(given=None):
        shutil.rmtree(tmp_path / "workspace", ignore_errors=True)
        git(tmp_path, "clone", "--depth=1", tree.as_uri(), "workspace")
        inputs = {name: spec["default"] for name, spec in action["inputs"].items()}
        inputs |= {"upstream": tree.as_uri(), "args": f"--pgaio-gate='{GATE}' {SMALL}"}
        inputs |= given or {}
        env = {
            name: inputs[re.search(r"inputs\.([\w-]+)", text)[1]]
            for name, text in step["env"].items()
        }
        env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
        env |= {"GITHUB_OUTPUT": str(tmp_path / "outputs")}
        return subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]],
            cwd=tmp_path / "workspace",
            env=os.environ | env,
            capture_output=True,
            text=True,
        )

    return run


def test_a_default_branch_with_no_patch_is_only_built_for_the_cache(tree, tmp_path, action):
    done = action()
    assert (done.returncode, "no patch to judge" in done.stdout) == (1, True)

    git(tree, "switch", "--create", "default-of-a-fork")
    (tree / ".github").mkdir()
    commit(tree, "Add the workflow", **{".github/pgaio.yml": ""})
    done = action({"warm-cache": "true"})
    assert (done.returncode, "Built PostgreSQL 18" in done.stdout) == (0, True), done.stderr
    assert "built-only=true\n" in (tmp_path / "outputs").read_text()
    assert not (tmp_path / "pgaio-results" / "run.json").exists()


def test_a_cache_is_worth_saving_only_after_a_long_compile(tree, tmp_path, monkeypatch):
    outputs = tmp_path / "outputs"
    monkeypatch.setenv("GITHUB_OUTPUT", str(outputs))
    command = ["ci", f"--source={tree}", f"--upstream={tree}", f"--output={tmp_path / 'out'}"]
    for seconds, worth in [(3600, False), (0, True)]:
        monkeypatch.setattr("pytest_pgaio.cli.ci.WORTH_SAVING", seconds)
        assert main([*command, "--warm-cache"]) == 0
        assert ("worth-saving=true" in outputs.read_text()) == worth


def test_with_no_base_the_commit_is_measured_alone(tmp_path, action):
    args = f"--pgaio-gate='{GATE}' {SMALL} --update-baselines"
    done = action({"base": "none", "warm-cache": "true", "args": args})
    assert done.returncode == 0, done.stdout + done.stderr
    record = read_record(tmp_path / "pgaio-results" / "run.json")
    assert record.references == []
    assert record.gates[0].counted.subject.totals["reads"] > 0


@pytest.mark.parametrize(("files", "code"), [({"regression": ""}, 1), ({"harmless": ""}, 0)])
def test_the_actions_step_gates_a_shallow_clone(tree, tmp_path, action, files, code):
    git(tree, "switch", "--create", "x$(touch${IFS}owned)<b>")
    commit(tree, "Patch", **files)
    done = action({"warm-cache": "true", "search": "" if code else "0.1"})
    assert done.returncode == code, done.stdout + done.stderr
    summary = (tmp_path / "summary.md").read_text()
    assert summary.startswith("## FAIL" if code else "## PASS")
    assert "<b>" not in summary
    assert done.stdout.count(f"::error title={GATE}::") == code
    results = {path.name for path in (tmp_path / "pgaio-results").rglob("*")}
    assert {"run.json", "report.html", "junit.xml", "scan_counters-seq-sync.log"} <= results
    assert (tmp_path / "pgaio-results" / "mail.txt").read_text()[:4] == summary[3:7]
    assert ("PASS: nothing past its bound" in summary) == ("search.html" in results) == (not code)
    assert git(tmp_path / "workspace", "status", "--porcelain") == ""

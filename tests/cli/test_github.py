"""What runs on GitHub and needs no server: the merge base, the workflows and the comment."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from helpers import ROOT, git
from records import COUNTERS, commit, counted, counters, short, write

from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.cli import main
from pytest_pgaio.cli.ci import fetch_merge_base
from pytest_pgaio.system.errors import PgaioError

DAY = 24 * 3600
WORKFLOWS = {
    path.name: yaml.safe_load(path.read_text()) for path in ROOT.glob(".github/workflows/*.yml")
}
STEPS = [
    *yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"],
    *(s for w in WORKFLOWS.values() for job in w["jobs"].values() for s in job.get("steps", [])),
]


class Upstream:
    def __init__(self, path, pace):
        self.path, self.pace, self.now = path, pace, 1_700_000_000
        git(path.parent, "init", "--bare", path)

    def grow(self, branch, count, *parents):
        """Adds commits to a branch, or starts it from `parents`. Returns the last."""
        parents = (
            parents or git(self.path, "branch", "--list", branch, "--format=%(objectname)").split()
        )
        script = ""
        for _ in range(count):
            self.now += self.pace
            script += f"commit refs/heads/{branch}\n"
            script += f"committer test <test@example.invalid> {self.now} +0000\n"
            script += f"data {len(branch)}\n{branch}\n"
            script += "".join(
                f"{word} {p}\n" for word, p in zip(("from", "merge"), parents, strict=False)
            )
            parents = ()
        command = ["git", "fast-import", "--quiet"]
        subprocess.run(command, cwd=self.path, input=script, text=True, check=True)
        return git(self.path, "rev-parse", branch)

    def merge_base(self, *clone_options):
        clone = self.path.with_name("clone")
        git(clone.parent, "clone", *clone_options, "--branch=patch", self.path.as_uri(), clone)
        return fetch_merge_base(Checkout(clone), self.path.as_uri(), "")


@pytest.fixture(params=[0, DAY], ids=["all in one second", "one commit a day"])
def upstream(tmp_path, request):
    return Upstream(tmp_path / "upstream", request.param)


@pytest.mark.parametrize("behind", [70, 1_100])
def test_a_stale_patch_on_master_gets_masters_merge_base(upstream, behind):
    upstream.grow("REL_19_STABLE", 3, upstream.grow("master", 2))
    base = upstream.grow("master", 5)
    upstream.grow("patch", 2, base)
    upstream.grow("master", behind)
    assert upstream.merge_base("--depth=1") == base


@pytest.mark.parametrize("clone", ["--depth=1", "--single-branch"])
def test_a_stale_patch_on_a_stable_branch_gets_that_branchs_merge_base(upstream, clone):
    base = upstream.grow("REL_19_STABLE", 5, upstream.grow("master", 2))
    upstream.grow("patch", 2, base)
    upstream.grow("REL_19_STABLE", 70)
    upstream.grow("master", 3)
    assert upstream.merge_base(clone) == base


def test_a_base_behind_the_long_side_of_a_merge_is_found(upstream):
    short = upstream.grow("short", 1, upstream.grow("master", 2))
    base = upstream.grow("master", 5)
    upstream.grow("patch", 1, short, upstream.grow("long", 70, base))
    assert upstream.merge_base("--depth=1") == base


def test_a_fresh_patch_does_not_fetch_the_whole_history(tmp_path):
    upstream = Upstream(tmp_path / "upstream", DAY)
    upstream.grow("REL_18_STABLE", 100, upstream.grow("master", 100))
    base = upstream.grow("master", 100)
    upstream.grow("patch", 2, base)
    upstream.grow("master", 3)
    upstream.grow("REL_18_STABLE", 1)
    upstream.grow("someone/master", 1, "patch^0")
    assert upstream.merge_base("--depth=1") == base
    assert int(git(tmp_path / "clone", "rev-list", "--count", "--all")) < 110


def test_a_branch_with_no_common_history_is_an_error(upstream):
    upstream.grow("master", 2)
    upstream.grow("patch", 2)
    with pytest.raises(PgaioError, match="shares no history"):
        upstream.merge_base("--depth=1")


def test_no_expression_is_pasted_into_a_shell():
    assert not [step["run"] for step in STEPS if "${{" in step.get("run", "")]


def test_no_action_runs_on_node_20():
    first_on_node_24 = {"cache": 5, "checkout": 5, "setup-python": 6, "deploy-pages": 5}
    first_on_node_24 |= {"upload-artifact": 6, "download-artifact": 7, "upload-pages-artifact": 5}
    for step in STEPS:
        if step.get("uses", "").startswith("actions/"):
            name, version = step["uses"].split("@v")
            assert int(version) >= first_on_node_24[name.split("/")[1]], name


def test_no_job_that_can_write_meets_code_or_a_cache_from_elsewhere():
    for workflow in WORKFLOWS.values():
        assert "pull_request_target" not in workflow[True]  # YAML reads `on` as a boolean.
        for job in workflow["jobs"].values():
            if "write" in job.get("permissions", workflow["permissions"]).values():
                for step in job["steps"]:
                    assert not step.get("uses", "").startswith(("./", "actions/cache"))
                    source = [step.get("with", {}).get(key) for key in ("repository", "ref")]
                    assert all("(job)).workflow_" in part for part in source if part)


def test_code_from_elsewhere_saves_no_cache_and_the_nightly_run_restores_none():
    def given(workflow, job):
        steps = WORKFLOWS[workflow]["jobs"][job]["steps"]
        return next(step["with"] for step in steps if step.get("uses") == "./pytest-pgaio")

    assert given("history.yml", "measure")["cache"] == "none"
    assert "(inputs.repository || inputs.ref) && 'restore'" in given("gate.yml", "gates")["cache"]
    when = {step["uses"]: step.get("if") for step in STEPS if "cache" in step.get("uses", "")}
    assert when["actions/cache/restore@v5"] == "inputs.cache != 'none'"
    for condition in ("inputs.cache == 'auto'", '["push", "pull_request"]', "worth-saving"):
        assert condition in when["actions/cache/save@v5"]


def test_the_nightly_steps_keep_each_record_and_report_a_step(tmp_path):
    git(tmp_path, "init", "--bare", "origin")
    Upstream(tmp_path / "origin", 0).grow("main", 1)
    steps = {step.get("id"): step for step in WORKFLOWS["history.yml"]["jobs"]["publish"]["steps"]}
    for night, (grown, code) in enumerate([(0, 10), (3, 1)]):
        runner = tmp_path / f"runner-{night}"
        git(tmp_path, "clone", "--depth=1", "--branch=main", (tmp_path / "origin").as_uri(), runner)
        (runner / ".venv").symlink_to(Path(sys.executable).parents[1])
        (runner / "results").mkdir()
        write(runner, night, counted(grown=grown)).rename(runner / "results" / "run.json")
        env = {"RUNNER_TEMP": str(runner), "GITHUB_OUTPUT": str(runner / "outputs")}
        env |= {"GITHUB_RUN_ID": str(night), "GITHUB_RUN_ATTEMPT": "1"}
        for name in ("keep", "history"):
            command = ["bash", "-ec", steps[name]["run"]]
            subprocess.run(command, cwd=runner, env=os.environ | env, check=True)
        assert (runner / "outputs").read_text() == f"code={code}\n"
    assert f"step at commit {short(1)}" in (runner / "site" / "index.html").read_text()
    kept = git(tmp_path / "origin", "ls-tree", "--name-only", "pgaio-records")
    assert kept.split() == ["0-1.json", "1-1.json"]


class GitHub(BaseHTTPRequestHandler):
    """The three calls of GitHub's REST API that the comment makes, for pull request 7."""

    def answer(self):
        state, url = self.server, urlsplit(self.path)
        path = url.path.removeprefix("/repos/owner/postgres/")
        if self.headers["Authorization"] != "Bearer writing":
            return self.send_error(403)
        if self.command == "GET":
            page, size = (int(parse_qs(url.query)[key][0]) for key in ("page", "per_page"))
            items = {"pulls": state.pulls, "issues/7/comments": state.comments}[path]
            result = items[(page - 1) * size : page * size]
        else:
            result = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.writes.append(f"{self.command} {path}")
            if self.command == "POST":
                state.comments.append({"id": 99, "user": {"login": "github-actions[bot]"}})
            state.comments[-1] |= result
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(json.dumps(result).encode())

    do_GET = do_POST = do_PATCH = answer


@pytest.fixture
def github(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), GitHub)
    # Others come first, and fill a page: the same commit from another fork, and a quoted comment.
    head = {"sha": commit(0), "repo": {"id": 1}}
    server.pulls = [{"number": 8, "head": head | {"repo": {"id": 2}}}] * 100
    server.pulls += [{"number": 9, "head": head | {"repo": None}}, {"number": 7, "head": head}]
    server.comments = [{"id": 1, "user": {"login": "x"}, "body": "<!-- pytest-pgaio -->"}] * 100
    server.writes = []
    gated = {"head_sha": commit(0), "head_repository": {"id": 1}, "html_url": "https://run.invalid"}
    (tmp_path / "event").write_text(json.dumps({"workflow_run": gated}))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event"))
    monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("GITHUB_REPOSITORY", "owner/postgres")
    monkeypatch.setenv("GITHUB_TOKEN", "writing")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server.comment = lambda *gates: main(["comment", str(write(tmp_path, 0, *gates, **ALONE))])
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


ALONE = {"reference_requested": False}
FAILED = counters() | {"verdict": "fail", "message": "reads 100 -> 900"}


def test_one_comment_is_posted_when_something_changed_and_then_edited(github):
    assert (github.comment(counters()), github.writes) == (0, [])
    for _ in range(2):
        github.comment(FAILED)
    assert "reads 100 -&gt; 900" in github.comments[-1]["body"]
    github.comment(counters())
    assert github.writes == ["POST issues/7/comments", "PATCH issues/comments/99"]
    assert "PASS" in github.comments[-1]["body"]


def test_a_gain_is_news_too(github):
    change = {"measure": "reads", "before": 100, "after": 50, "outcome": "pass"}
    observed = {"subject": {}, "changes": [change | {"reported": True, "gain": True}]}
    github.comment(counters() | {"observed": observed})
    assert "reads 100 -&gt; 50" in github.comments[-1]["body"]


def test_the_comment_is_short_and_holds_the_records_words_as_text(github):
    words = "@everyone <img src=x> [link](https://x.invalid) " * 1000
    github.comment(*(FAILED | {"name": f"{COUNTERS}{n}", "message": words} for n in range(100)))
    body = github.comments[-1]["body"]
    assert len(body) < 5000
    assert not [markup for markup in ("@e", "<img", "[link]", "https://x") if markup in body]
    assert "and 92 more" in body


def test_a_run_that_left_no_record_is_not_passed_over(github, tmp_path):
    assert main(["comment", str(tmp_path / "missing.json")]) == 0
    assert "nothing was measured" in github.comments[-1]["body"]


def test_a_run_that_a_later_push_overtook_says_nothing(github):
    github.pulls[-1]["head"]["sha"] = commit(1)
    assert (github.comment(FAILED), github.writes) == (0, [])


def test_a_refused_token_names_the_permission(github, monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_TOKEN", "reading")
    assert github.comment(FAILED) == 4
    assert "pull-requests: write" in capsys.readouterr().err

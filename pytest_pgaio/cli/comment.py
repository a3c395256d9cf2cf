"""Keep one comment on a pull request up to date, from a workflow_run workflow on GitHub."""

import argparse
import json
import os
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ..record.run_record import read_record
from ..report import comment
from ..system.errors import PgaioError
from ..system.files import read_text
from .common import say

AUTHOR = "github-actions[bot]"
PAGE = 100


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("record", type=Path, help="the gated run's record, which may be missing")


@dataclass(frozen=True)
class Repository:
    url: str
    token: str

    def call(self, method: str, path: str, **fields: str) -> Any:
        request = urllib.request.Request(
            f"{self.url}/{path}",
            data=json.dumps(fields).encode() if fields else None,
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
            method=method,
        )
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return json.load(response)
        except OSError as error:
            raise PgaioError(
                f"{method} {request.full_url} failed: {error}; "
                "the calling workflow must grant `pull-requests: write`"
            ) from None

    def every(self, path: str) -> Iterator[Any]:
        for page in count(1):
            items = self.call("GET", f"{path}?per_page={PAGE}&page={page}")
            yield from items
            if len(items) < PAGE:
                return


def run(given: argparse.Namespace) -> int:
    event = json.loads(read_text(Path(_variable("GITHUB_EVENT_PATH")), limit_mb=25))
    if not (gated := event.get("workflow_run")):
        raise PgaioError("this workflow was not started by a workflow_run event; see docs/ci.md")
    repository = Repository(
        f"{_variable('GITHUB_API_URL')}/repos/{_variable('GITHUB_REPOSITORY')}",
        _variable("GITHUB_TOKEN"),
    )
    try:
        record = read_record(given.record)
    except PgaioError as error:
        say(str(error))
        record = None
    body = comment.render(record, gated["head_sha"], gated["html_url"])
    # The pull request's code wrote the record, so only GitHub's own event may say where to post.
    # For a fork, that event names the commit and not the pull request.
    pulls = [pull for pull in repository.every("pulls") if _is_head_of(gated, pull)]
    if not pulls:
        say(f"no open pull request ends at {gated['head_sha']} any more")
    for pull in pulls:
        done = _update(repository, pull["number"], body, comment.has_news(record))
        say(f"pull request {pull['number']}: {done}")
    return 0


def _is_head_of(gated: Any, pull: Any) -> bool:
    head = pull["head"]
    source = head["repo"] or {}  # Null once the fork is deleted.
    return (head["sha"], source.get("id")) == (gated["head_sha"], gated["head_repository"]["id"])


def _update(repository: Repository, number: int, body: str, news: bool) -> str:
    comments = f"issues/{number}/comments"
    for old in repository.every(comments):
        if old["body"].startswith(comment.MARK) and old["user"]["login"] == AUTHOR:
            if old["body"].strip() == body.strip():
                return "the comment is up to date"
            repository.call("PATCH", f"issues/comments/{old['id']}", body=body)
            return "edited the comment"
    if not news:
        return "nothing changed, so there is no comment"
    repository.call("POST", comments, body=body)
    return "posted a comment"


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise PgaioError(f"{name} is not set; this command runs in GitHub Actions, see docs/ci.md")
    return os.environ[name]

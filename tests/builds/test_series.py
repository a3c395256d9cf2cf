import shutil

import pytest
from helpers import git

from pytest_pgaio.builds.series import apply_series
from pytest_pgaio.system.errors import PgaioError

SUBJECTS = ["Réad ahead further, in a subject so long that git folds it onto a second line", "Stop"]


@pytest.fixture
def checkout(tmp_path):
    """Its HEAD is the base, and its branch `patch` holds two commits."""
    tree = tmp_path / "a checkout"
    tree.mkdir()
    git(tree, "init", "--initial-branch=master")
    (tree / "meson.build").write_text("project('postgresql')\n")
    for number, subject in enumerate(["Base", *SUBJECTS]):
        (tree / "stream.c").write_text(f"int a;\n\nint depth = {number};\n\nint z;\n")
        git(tree, "add", "--all")
        git(tree, "commit", "-m", f"{subject}\n\nFrom now on it is deeper.")
    git(tree, "branch", "patch")
    git(tree, "reset", "--hard", "HEAD~2")
    git(tree, "format-patch", "-v3", "--cover-letter", "-o", tmp_path / "mails", "master..patch")
    return tree


@pytest.fixture
def mails(checkout, tmp_path):
    return sorted((tmp_path / "mails").iterdir())


@pytest.fixture
def apply(tmp_path_factory):
    def depths(source, files):
        series = apply_series(source, files, tmp_path_factory.mktemp("private"))
        commits = [series.base, *(commit for _, commit in series.commits)]
        texts = [series.repository.git("show", f"{commit}:stream.c") for commit in commits]
        assert [text.splitlines()[2] for text in texts] == [f"int depth = {n};" for n in range(3)]
        return [patch.subject for patch, _ in series.commits]

    return depths


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_format_patch_files_apply_in_steps_and_the_checkout_is_left_alone(checkout, mails, apply):
    before = contents(checkout)
    assert apply(checkout, mails) == SUBJECTS
    assert apply(checkout, [mails[0].parent]) == SUBJECTS
    assert contents(checkout) == before


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_one_mailbox_is_a_series(checkout, mails, apply, tmp_path, encoding, ending):
    mailbox = tmp_path / "series.mbox"
    mailbox.write_text("".join(mail.read_text() for mail in mails), encoding, newline=ending)
    assert apply(checkout, [mailbox]) == SUBJECTS


def test_plain_diffs_apply_with_or_without_prefixes(checkout, apply, tmp_path):
    files = [tmp_path / "one.diff", tmp_path / "two.diff"]
    files[0].write_text(git(checkout, "diff", "master", "patch^"))
    files[1].write_text(git(checkout, "diff", "--no-prefix", "patch^", "patch"))
    assert apply(checkout, files) == ["", ""]


def test_the_branch_that_a_series_came_from_starts_before_it(checkout, mails, apply):
    git(checkout, "switch", "patch")
    assert apply(checkout, mails) == SUBJECTS


def test_an_unpacked_tarball_is_a_base(checkout, mails, apply):
    shutil.rmtree(checkout / ".git")
    assert apply(checkout, mails) == SUBJECTS


def test_a_patch_that_does_not_apply_is_named(checkout, mails, apply):
    with pytest.raises(PgaioError, match=r"(?s)v3-0002-Stop.patch \(Stop\) does not .*stream.c"):
        apply(checkout, mails[2:])
    with pytest.raises(PgaioError, match="the patch before it: its changes are there already"):
        apply(checkout, [mails[1], mails[1]])


@pytest.mark.parametrize(("text", "cause"), [("", "is empty"), ("SELECT 1;\n", "holds no diff")])
def test_a_file_that_is_no_patch_is_named(checkout, apply, tmp_path, text, cause):
    (tmp_path / "wrong.patch").write_text(text)
    with pytest.raises(PgaioError, match=f"wrong.patch {cause}"):
        apply(checkout, [tmp_path / "wrong.patch"])

import gzip
import lzma
import shutil
from email.message import EmailMessage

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
def apply(cache):
    def depths(source, files, base=None):
        series = apply_series(cache, source, files, base)
        texts = [tree.read("stream.c") for tree in (series.base, *series.steps)]
        assert [text.splitlines()[2] for text in texts] == [f"int depth = {n};" for n in range(3)]
        return series.record.patches

    return depths


def move_on(checkout, text):
    (checkout / "stream.c").write_text(text)
    git(checkout, "commit", "--all", "-m", "Move on")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_format_patch_files_apply_in_steps_and_the_checkout_is_left_alone(checkout, mails, apply):
    before = contents(checkout)
    assert apply(checkout, mails) == SUBJECTS
    assert apply(checkout, [mails[0].parent]) == SUBJECTS
    assert apply(checkout, [mails[0].with_name("v3-*.patch")]) == SUBJECTS
    assert contents(checkout) == before


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_one_mailbox_is_a_series(checkout, mails, apply, tmp_path, encoding, ending):
    mailbox = tmp_path / "series.mbox"
    mailbox.write_text("".join(mail.read_text() for mail in mails), encoding, newline=ending)
    assert apply(checkout, [mailbox]) == SUBJECTS


def test_a_mailbox_is_put_in_order_without_its_replies(checkout, mails, apply, tmp_path):
    reply = "From a@b Thu Jan  1 10:00:00 2026\nSubject: Re: [PATCH 1/2] x\n\n> @@ -1 +1 @@\n\n"
    mailbox = tmp_path / "thread.mbox"
    mailbox.write_text(mails[2].read_text() + reply + mails[1].read_text())
    assert apply(checkout, [mailbox]) == SUBJECTS


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, bytes])
def test_a_compressed_patch_goes_by_its_content(checkout, mails, apply, compress):
    for mail in mails:
        mail.with_name(f"{mail.name}.gz").write_bytes(compress(mail.read_bytes()))
        mail.unlink()
    assert apply(checkout, [mails[0].parent]) == SUBJECTS


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_an_archive_is_a_series(checkout, mails, apply, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "v3", kind, tmp_path, "mails")
    assert apply(checkout, [tmp_path / archive]) == SUBJECTS


def test_a_saved_mail_gives_its_attachments(checkout, mails, apply, tmp_path):
    mail = EmailMessage()
    mail["Subject"] = "Re: read streams"
    mail.set_content("I dropped this:\n@@ -1 +1 @@\n-a\n+b\n")
    mail.add_attachment(b"\x89PNG\xff", "image", "png", filename="chart.png")
    second = mails[2].read_bytes().replace(b"\n", b"\r\n")
    mail.add_attachment(second, "application", "octet-stream", filename=mails[2].name)
    mail.add_attachment(mails[1].read_text(), cte="quoted-printable", filename=mails[1].name)
    (tmp_path / "saved.eml").write_bytes(mail.as_bytes().replace(b"\n", b"\r\n"))
    assert apply(checkout, [tmp_path / "saved.eml"]) == SUBJECTS


def test_a_patch_keeps_bytes_that_are_not_utf8_or_end_a_line(checkout, cache, tmp_path):
    (checkout / "data.txt").write_bytes(b"caf\xe9\r\nlone\rreturn\n")
    git(checkout, "add", "--all")
    git(checkout, "commit", "-m", "Add data")
    git(checkout, "format-patch", "-1", "-o", tmp_path / "data")
    (step,) = apply_series(cache, checkout, [tmp_path / "data"]).steps
    assert step.id == git(checkout, "rev-parse", "HEAD^{tree}")


def test_the_base_is_that_of_the_series_or_else_the_given_one(checkout, mails, apply, tmp_path):
    base = git(checkout, "rev-parse", "HEAD")
    named = tmp_path / "named"
    git(checkout, "format-patch", f"--base={base}", "--cover-letter", "-o", named, "master..patch")
    move_on(checkout, "int other;\n")
    assert apply(checkout, mails, "HEAD^") == SUBJECTS
    assert apply(checkout, [named]) == apply(checkout, [named], "HEAD") == SUBJECTS

    (cover,) = named.glob("0000-*")
    cover.write_text(cover.read_text().replace(base, "1" * 40))
    with pytest.raises(PgaioError, match=r"lacks 1111111111, the base-commit.*--base"):
        apply(checkout, [named])
    assert apply(checkout, [named], base) == SUBJECTS


def test_a_stale_patch_names_its_hunk_and_the_commit_that_it_applies_to(checkout, mails, apply):
    git(checkout, "commit", "--allow-empty", "-m", "Elsewhere")
    last = git(checkout, "rev-parse", "HEAD")
    move_on(checkout, "int a;\n\nint depth = 7;\n\nint z;\n")
    move_on(checkout, "int a;\n\nint depth = 8;\n\nint z;\n")
    with pytest.raises(PgaioError) as error:
        apply(checkout, mails)
    assert "hunk 1 of stream.c does not fit: @@ -1,5 +1,5 @@" in str(error.value)
    assert f"--base={last[:10]}" in str(error.value)


def test_plain_diffs_apply_with_or_without_prefixes(checkout, apply, tmp_path):
    files = [tmp_path / "one.diff", tmp_path / "two.diff"]
    files[0].write_text(git(checkout, "diff", "master", "patch^"))
    files[1].write_text(git(checkout, "diff", "--no-prefix", "patch^", "patch"))
    assert apply(checkout, files) == ["one.diff", "two.diff"]


def test_the_branch_that_a_series_came_from_starts_before_it(checkout, mails, apply):
    git(checkout, "switch", "patch")
    assert apply(checkout, mails) == SUBJECTS


def test_an_unpacked_tarball_is_a_base(checkout, mails, apply):
    shutil.rmtree(checkout / ".git")
    assert apply(checkout, mails) == SUBJECTS


def test_a_patch_that_does_not_apply_is_named(checkout, mails, apply):
    with pytest.raises(PgaioError, match=r"(?s)v3-0002-Stop.patch \(Stop\) does not .*stream.c"):
        apply(checkout, mails[2:])
    with pytest.raises(PgaioError, match="the patches before it: its changes are there already"):
        apply(checkout, [mails[1], mails[1]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "is empty"),
        (b"SELECT 1;\n", "holds no diff"),
        (b"\x1f\x8b\x08", "cannot be unpacked"),
        (b"--- a/stream.c\n+++ b/stream.c\n@@ -1,5 +1,5 @@\n int a;\n-cut", "does not .* damaged"),
    ],
)
def test_a_file_that_is_no_patch_is_named(checkout, apply, tmp_path, text, cause):
    (tmp_path / "wrong.patch").write_bytes(text)
    with pytest.raises(PgaioError, match=f"wrong.patch {cause}"):
        apply(checkout, [tmp_path / "wrong.patch"])

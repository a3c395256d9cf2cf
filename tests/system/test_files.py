import pytest

from pytest_pgaio.system import files
from pytest_pgaio.system.errors import PgaioError


class Numbers(files.Model):
    format: int
    items: list[int]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_marks_and_line_endings_make_no_difference(tmp_path, encoding):
    (tmp_path / "f").write_bytes("\ufeffµs\r\na\rb\n".encode(encoding))
    assert files.read_text(tmp_path / "f", 1) == "µs\na\nb\n"


def test_text_in_another_encoding_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "f").write_bytes("3 µs".encode("cp1252"))
    with pytest.raises(PgaioError, match=r"not UTF-8 text \(byte 2\); save it as UTF-8"):
        files.read_text(tmp_path / "f", 1)


@pytest.mark.parametrize(
    ("item", "count", "cause"),
    [
        ("{}", files.MAX_OBJECTS, "more than the limit"),
        ("0", files.MAX_VALUES, "more than the limit"),
        ('"x"', 100_001, "damaged in 100,001 places"),
    ],
)
def test_a_small_file_that_would_fill_the_memory_is_refused(tmp_path, item, count, cause):
    (tmp_path / "f").write_text(f'{{"format": 1, "items": [{",".join([item] * count)}]}}')
    with pytest.raises(PgaioError, match=cause):
        files.read_model(tmp_path / "f", Numbers, version=1, limit_mb=16)

import numpy as np
import pytest

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.storage.matrix_file import read_matrix


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2e-3\n3 4",
        "\ufeff# title\r\n\r\n1.5\t-2e-3\t\r\n3\t4\t\r\n",
        "1.5, -2e-3\n3,4,\n,,\n",
        '"1.5";"-0.002"\n"3";"4"\n',
        "1.5D0 \N{MINUS SIGN}2.0D-03  # a note\n3 4\n",
    ],
)
def test_ways_of_saving_one_matrix(tmp_path, text):
    (tmp_path / "m.txt").write_bytes(text.encode())
    assert read_matrix(tmp_path / "m.txt").tolist() == [[1.5, -0.002], [3, 4]]


@pytest.mark.parametrize("text", ["1 2 3", "1\n2\n3\n"])
def test_a_row_or_a_column_is_a_vector(tmp_path, text):
    (tmp_path / "v.txt").write_text(text)
    assert read_matrix(tmp_path / "v.txt").tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1,5 2,5\n3,5 4,5", "line 1: '1,5' is not a number"),
        (b"1,5;2,5", "line 1: '1,5' is not a number"),
        (b"a b\n1 2", "line 1: 'a'"),
        (b"#DIV/0!,2\n3,4", "line 1: '#DIV/0!'"),
        (b"1,,3", "line 1: '' is not a number"),
        (b"1 2\n\n3", "line 3: 1 values"),
        (b"1 nan", "NaN"),
        (b"# nothing", "no numbers"),
        ("1 2".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_text_names_the_cause(tmp_path, content, message):
    (tmp_path / "m.txt").write_bytes(content)
    with pytest.raises(SbiError, match=message):
        read_matrix(tmp_path / "m.txt")


def test_npy_is_read_but_never_unpickled(tmp_path):
    path = tmp_path / "m.npy"
    with pytest.raises(SbiError, match="Cannot read"):
        read_matrix(path)
    np.save(path, np.eye(2, dtype=int))
    assert read_matrix(path).tolist() == [[1, 0], [0, 1]]
    np.save(path, np.array([1.0, 2.0], dtype=object))
    with pytest.raises(SbiError, match="real numbers"):
        read_matrix(path)

import numpy as np
import pytest
from astropy.io import fits

from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.surveys import load_redshift_distribution

Z = np.arange(0.01, 2, 0.02)
FIRST, SECOND = Z**2 * np.exp(-8 * Z), Z**6 * np.exp(-9 * Z)


def text(*columns, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in np.column_stack(columns))


@pytest.fixture
def load(tmp_path):
    def load(*contents):
        paths = [tmp_path / f"nz{number}.txt" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode())
        return load_redshift_distribution(" ".join(map(str, paths)), "source")

    return load


@pytest.mark.parametrize(
    "contents",
    [
        [text(Z, FIRST, SECOND)],
        ["# Made in 2021\n# z n_a n_b\n\n" + text(Z[::-1], 7 * FIRST[::-1], SECOND[::-1])],
        ['\ufeffMy n(z),,\n,,\n"Z","Bin 1","Bin 2"\r\n' + text(Z, FIRST, SECOND, separator=",")],
        ["bin2;redshift;bin1\n" + text(SECOND, Z, FIRST, separator=";")],
        ["#Z_LOW Z_MID Z_HIGH BIN1 BIN2\n" + text(Z - 0.01, Z, Z + 0.01, FIRST, SECOND)],
        ["z_min\tz_max\ta\tb\n" + text(Z - 0.01, Z + 0.01, FIRST, SECOND, separator="\t")],
        ["z_high 1 2\n# units: per redshift\n#0.0 0.2 0.1\n" + text(Z + 0.01, FIRST, SECOND)],
        ["# # binstart, density\n" + text(Z - 0.01, n) for n in (FIRST, SECOND)],
        ["0,1,2\n" + text(Z, FIRST, SECOND, separator=",")],
    ],
    ids=["plain", "reversed", "title", "moved", "2pt", "edges", "upper", "kids", "pandas"],
)
def test_text_gives_what_the_fits_file_does(load, two_bin_file, contents):
    expected, found = load_redshift_distribution(str(two_bin_file()), "source"), load(*contents)
    np.testing.assert_allclose(found.z, expected.z, atol=1e-12)
    np.testing.assert_allclose(found.n, expected.n, rtol=1e-9)


def test_bins_on_grids_of_their_own_keep_their_means(load):
    late = np.linspace(0.8, 1.2, 81)
    sources = load(text(Z, FIRST), text(late, np.exp(-(((late - 1) / 0.08) ** 2))))
    means = np.trapezoid(sources.z * sources.n, sources.z)
    np.testing.assert_allclose(means, [3 / 8, 1], rtol=1e-3)
    assert not sources.n[1, sources.z < 0.79].any()


def test_the_kids_histograms_as_kids_writes_them(load, kids):
    table = fits.getdata(next(kids.glob("xipm_*")), "NZ_SOURCE")
    files = ["# binstart, density\n" + text(table["Z_LOW"], table[f"BIN{i}"]) for i in range(1, 6)]
    np.testing.assert_allclose(load(*files).n, load_redshift_distribution("kids1000", "source").n)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("z n\n", "holds no numbers"),
        (text(Z), "needs a column of redshifts, and then"),
        ("z_low z_high\n" + text(Z, Z + 0.02), "and then one of n"),
        ("z,a,b\n" + text(Z, FIRST, separator=","), "2 columns, but its header is `z,a,b`"),
        ("# z_low n(z)\n" + text(Z, FIRST, SECOND), "3 columns, but its header"),
        ("z a b\nn/a 0.2 0.1\n" + text(Z, FIRST, SECOND), "line 2: 'n/a' is not a number"),
        (text(Z, Z + 0.02, FIRST), "Column 2 .* only rises"),
        (text(np.arange(100), Z, FIRST), "Remove any column of row numbers"),
        (text(Z, FIRST, 0 * Z), "Bin 2 .* is empty"),
        (text(Z - 1, FIRST), "rising redshifts from 0"),
        (text(FIRST, Z[::-1]), "rising redshifts"),
        ("z n\n" + text(Z, FIRST) * 2, "none repeated"),
        (text(*np.array([Z, FIRST, SECOND]).T), "100 columns, .* one row for each redshift"),
        (text(Z, FIRST) + "2.01 oops\n", "line 101: 'oops' is not a number"),
        ("z;n\n" + text(Z, FIRST, separator=";").replace(".", ","), "line 2: .* decimal point"),
    ],
    ids=range(15),
)
def test_ambiguous_or_broken_tables_are_refused(load, content, message):
    with pytest.raises(SbiError, match=message):
        load(content)


def test_a_missing_file_among_several_is_named(tmp_path):
    (tmp_path / "a.txt").write_text(text(Z, FIRST))
    with pytest.raises(SbiError, match=r"Cannot read \S*b.txt"):
        load_redshift_distribution(f"{tmp_path}/a.txt {tmp_path}/b.txt", "source")

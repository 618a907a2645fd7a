import numpy as np
import pytest

from sbi_sampler.core.covariance import checked_covariance
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.twopoint_file import read_measurement, read_redshift_distribution


def test_blocks_are_found_by_header_and_angles_converted(two_bin_file):
    measurement = read_measurement(two_bin_file())
    np.testing.assert_array_equal(measurement.data, np.arange(1, 25))
    np.testing.assert_array_equal(np.diag(measurement.covariance), np.r_[16:28, 4:16])
    np.testing.assert_allclose(measurement.layout.edges[:2].ravel(), [1, 10**0.5, 10**0.5, 10])


def test_distributions_start_at_zero_and_are_normalised(two_bin_file):
    sources = read_redshift_distribution(two_bin_file())
    assert sources.z[0] == 0
    assert np.trapezoid(sources.z * sources.n[0], sources.z) == pytest.approx(3 / 8, rel=1e-3)


def test_a_file_with_only_xi_plus(two_bin_file):
    measurement = read_measurement(two_bin_file(lambda file: file.pop("xim")))
    np.testing.assert_array_equal(np.diag(measurement.covariance), np.r_[16:28])


@pytest.mark.parametrize("name", ["xip", "xim"])
@pytest.mark.parametrize(
    "rows",
    [
        np.r_[1:12],
        np.r_[0:11],
        np.r_[0:12, 11],
        np.r_[1, 0, 2:12],
        np.r_[4:8, 0:4, 8:12],
        np.r_[0, 0, 2:12],
    ],
    ids=["first removed", "last removed", "added", "swapped", "pairs swapped", "repeated"],
)
def test_rows_that_no_longer_match_the_covariance(two_bin_file, name, rows):
    def edit(file):
        file[name].data = file[name].data[rows]

    with pytest.raises(SbiError, match=f"(?i)points of {name}|{name} in .* out of order"):
        read_measurement(two_bin_file(edit))


def test_a_covariance_cut_with_its_table_needs_its_new_starts(two_bin_file):
    def edit(file, start):
        file["xim"].data, file["COVMAT"].data = file["xim"].data[1:], np.diag(np.r_[1:4, 5:28.0])
        file["COVMAT"].header["STRT_2"] = start

    with pytest.raises(SbiError, match="does not cover"):
        read_measurement(two_bin_file(lambda file: edit(file, 15)))
    measurement = read_measurement(two_bin_file(lambda file: edit(file, 14)))
    np.testing.assert_array_equal(np.diag(measurement.covariance), np.r_[16:28, 5:16])


def spoil_first_value(file):
    file["xip"].data["VALUE"][0] = np.nan


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (spoil_first_value, "data in .* NaN"),
        (lambda file: file["COVMAT"].data.__setitem__((5, 5), -1), "not positive definite"),
        (lambda file: file["COVMAT"].data.__setitem__((5, 6), 2), "not symmetric"),
        (lambda file: file["COVMAT"].data.__setitem__((5, 6), np.nan), "covariance of .* NaN"),
        (lambda file: file["COVMAT"].header.set("STRT_2", 20), "does not cover"),
        (lambda file: file.pop("COVMAT"), "no extension COVMAT"),
        (lambda file: [file.pop("xip"), file.pop("xim")], "holds no xi"),
        (lambda file: file["xip"].columns.change_unit("ANG", "m"), "angular unit"),
        (lambda file: file["xip"].columns.del_col("ANGLEMIN"), "needs bin edges"),
        (lambda file: file["xip"].data["ANGLEMAX"].fill(50), "Cut the scales outside"),
        (lambda file: file["xip"].data["BIN2"][8:].fill(6), "more redshift bins"),
    ],
)
def test_bad_files_are_refused_in_one_line(build, two_bin_file, edit, message):
    options = {"twopoint_vector.data_file": str(two_bin_file(edit))}
    with pytest.raises(SbiError, match=message) as refusal:
        build("demo", options)
    assert "\n" not in str(refusal.value)


def test_a_scale_cut_can_remove_a_bad_point(run, two_bin_file):
    options = {"twopoint_vector.data_file": str(two_bin_file(spoil_first_value))}
    block = run("demo", options | {"twopoint_vector.angle_range_xip_1_1": "3 100"})
    np.testing.assert_array_equal(block["data_vector", "xipm_data"], np.arange(2, 25))


@pytest.mark.parametrize("length", [0, 100, 5000, 13000])
def test_truncated_files_are_refused(two_bin_file, length):
    path = two_bin_file()
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(SbiError, match="Cannot read"):
        read_measurement(path)


def test_a_slightly_asymmetric_covariance_is_read_by_its_lower_triangle():
    assert checked_covariance(np.array([[1, 0.51], [0.5, 1]]), "").tolist() == [[1, 0.5], [0.5, 1]]

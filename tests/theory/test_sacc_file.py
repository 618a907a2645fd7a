import numpy as np
import pytest
import sacc

from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory import surveys
from sbi_sampler.theory.limber import MULTIPOLES
from sbi_sampler.theory.statistics.windowed_spectra import WindowedSpectra

Z = np.linspace(0, 2, 101)
XI_TYPES = ("galaxy_shear_xi_plus", "galaxy_shear_xi_minus")
CL = "galaxy_shear_cl_ee"


@pytest.fixture
def write(tmp_path):
    """Saves points (type, tracers, value, tags) beside a lens sample, with variances 1, 2, ..."""

    def write(points, name="data.sacc", tracers=("wl_10", "wl_9"), covariance=True):
        file = sacc.Sacc()
        for power, tracer in enumerate((*tracers, "lens_0"), start=2):
            file.add_tracer("NZ", tracer, Z, Z**power * np.exp(-10 * Z))
        file.add_tracer("Misc", "cmb")
        for kind, pair, value, tags in points:
            file.add_data_point(kind, pair, value, **tags)
        if covariance is not False:
            variances = np.diag(np.arange(1.0, len(points) + 1))
            file.add_covariance(variances if covariance is True else covariance)
        (file.save_hdf5 if "h" in name.partition(".")[2] else file.save_fits)(str(tmp_path / name))
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize("name", ["a.sacc", "a.fits", "a.hdf5", "a.h5", "a.dat"])
def test_a_shuffled_file_reads_as_the_same_2pt_file_does(write, two_bin_file, name):
    expected = surveys.load_measurement(str(two_bin_file()))
    layout, tracers = expected.layout, ("wl_9", "wl_10")
    points = [
        (
            XI_TYPES[layout.statistic[k]],
            (tracers[layout.bin2[k]], tracers[layout.bin1[k]]),
            expected.data[k],
            {"theta": layout.angle[k], "window": sacc.LogTopHatWindow(*layout.edges[k])},
        )
        for k in range(24)
    ]
    points.append(("galaxy_density_xi", ("lens_0", "lens_0"), 9.0, {"theta": 1.0}))
    order = np.random.default_rng(0).permutation(25)
    covariance = np.diag(np.arange(1.0, 26)) + np.outer(np.arange(25), np.arange(25))
    path = write([points[k] for k in order], name, covariance=covariance[order][:, order])
    found = surveys.load_measurement(path)
    np.testing.assert_array_equal(found.data, expected.data)
    np.testing.assert_array_equal(found.covariance, covariance[:24, :24])
    for column in ("statistic", "bin1", "bin2", "angle", "edges"):
        np.testing.assert_array_equal(getattr(found.layout, column), getattr(layout, column))


def test_bins_follow_the_tracers_numbers_even_without_data(write):
    path = write([(CL, ("wl_10", "wl_10"), 1.0, {"ell": 50})])
    assert surveys.load_spectra(path).layout.bin1.tolist() == [1]
    for sample, means in (("source", [0.4, 0.3]), ("WL", [0.4, 0.3]), ("lens", [0.5])):
        n = surveys.load_redshift_distribution(path, sample).n
        np.testing.assert_allclose(np.trapezoid(Z * n, Z), means, rtol=1e-3)
    with pytest.raises(SbiError, match=r"no n\(z\) named des. It has: .*wl_9"):
        surveys.load_redshift_distribution(path, "des")


def test_each_kind_of_window(write):
    def power(ell):
        return 1 / (ell + 30.0) ** 1.3

    ell, hat = np.arange(3000), np.arange(100, 200)
    bands = np.array([np.exp(-ell / 100), 0.5 * np.sinc((ell - 900) / 80)]).T
    bandpower = sacc.BandpowerWindow(ell, bands)
    cases = [
        ({}, power(10)),
        ({"window": sacc.TopHatWindow(100, 200)}, power(hat).mean()),
        ({"window": sacc.LogTopHatWindow(100, 200)}, np.average(power(hat), weights=1 / hat)),
        ({"window": sacc.Window(hat, hat**2.0)}, np.average(power(hat), weights=hat**2)),
        ({"window": bandpower, "window_ind": 0}, power(ell[2:]) @ bands[2:, 0]),
        ({"window": bandpower, "window_ind": 1}, power(ell[2:]) @ bands[2:, 1]),
    ]
    points = [
        ("cl_ee", ("wl_10", "wl_9"), 0.0, {"ell": 10.0 + k, **tags})
        for k, (tags, _) in enumerate(cases)
    ]
    path = write([*points, ("cl_ee", ("cmb", "cmb"), 0.0, {"ell": 5.0})])
    windowed = WindowedSpectra(surveys.load_spectra(path).layout)
    for grid in (MULTIPOLES, np.geomspace(1, 1e4, 200)):
        spectra = np.array([[0, 1], [1, 0]])[:, :, None] * power(grid)
        np.testing.assert_allclose(windowed(grid, spectra), [c for _, c in cases], rtol=1e-5)
    with pytest.raises(SbiError, match="the theory has only 50 to"):
        windowed.weights(np.geomspace(50, 1e4, 50))


def test_a_pipeline_reads_sources_spectra_and_cosebis_from_one_file(run, write):
    pair, ell = ("wl_9", "wl_10"), MULTIPOLES[[40, 50, 60]]
    points = [(CL, pair, value, {"ell": value}) for value in ell]
    points += [("galaxy_shear_cosebi_ee", pair, -n, {"n": n}) for n in (3, 2, 1)]
    path = write(points)
    options = {"pipeline.modules": "camb source_nz shear_cl cl_vector cosebis"}
    for name in ("cl_vector", "cosebis"):
        options |= {f"{name}.file": f"modules/{name}/sbi_{name}.py", f"{name}.data_file": path}
    options |= {"cosebis.theta_min": "2", "cosebis.theta_max": "200", "cosebis.n_max": "2"}
    block = run("demo", options | {"source_nz.nz_file": path, "cl_vector.ell_range": "30 1000"})
    expected = {
        "cl_theory": block["shear_cl", "bin_2_1"][[50, 60]],
        "cl_data": ell[1:],
        "cl_covariance": np.diag([2, 3]),
        "cosebis_theory": block["cosebis", "bin_2_1"],
        "cosebis_data": [-1, -2],
        "cosebis_covariance": np.diag([6, 5]),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(block["data_vector", name], values)


def xi(pair=("wl_9", "wl_10"), **tags):
    return XI_TYPES[0], pair, 1.0, {"theta": 5.0, **tags}


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([xi()], {"covariance": False}, "has no covariance"),
        ([xi(), xi(("wl_10", "wl_9"))], {}, "twice, at theta = 5"),
        ([xi(theta=np.nan)], {}, "needs a positive `theta`"),
        ([xi(("a_0", "b_0"))], {"tracers": ("a_0", "b_0")}, "the shear of a and b"),
        ([xi(window=sacc.TopHatWindow(0.001, 0.002))], {}, "outside its window"),
        ([xi(window=sacc.Window([4.0, 6.0], [1.0, 1.0]))], {}, "Only top hats"),
        ([(CL, ("wl_9", "wl_9"), 1.0, {"ell": 9})], {}, f"holds no .*xi_plus.* It has: {CL}"),
    ],
)
def test_unusable_files_are_refused(write, points, options, message):
    with pytest.raises(SbiError, match=message):
        surveys.load_measurement(write(points, **options))


@pytest.mark.parametrize("name", ["a.sacc", "a.fits", "a.hdf5"])
def test_a_truncated_file_gets_one_line(write, tmp_path, name):
    path = write([xi()], name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:7000])
    with pytest.raises(SbiError, match=r"^Cannot read [^\n]*$"):
        surveys.load_measurement(path)


def test_each_module_names_the_one_for_the_other_format(write, two_bin_file):
    with pytest.raises(SbiError, match=r"not a SACC file.*band_powers"):
        surveys.load_spectra(str(two_bin_file()))
    with pytest.raises(SbiError, match="cl_vector"):
        surveys.load_band_powers(write([xi()]), "PeeE")

"""Distances and the linear and HMCode matter power spectra, from one lean CAMB run."""

from dataclasses import dataclass

import camb
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import spherical_jn

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.power_grid import PowerGrid

# The grids handed on are fixed, so that nothing downstream jumps as the parameters move.
_K_H = np.geomspace(1e-4, 1e3, 320)
_N_POWER_REDSHIFTS = 48
_N_DISTANCE_REDSHIFTS = 300


class CambFailure(Exception):
    """CAMB has no answer at this point in parameter space."""


@dataclass(frozen=True)
class Cosmology:
    """A flat cosmology.

    Parameters
    ----------
    ombh2, omch2
        The physical densities Omega h^2 of baryons and of cold dark matter.
    h0
        The Hubble constant, in units of 100 km/s/Mpc.
    n_s
        The primordial spectral index.
    amplitude
        The value of the parameter that `normalisation` names.
    normalisation
        ``"sigma_8"``, ``"s_8"`` or ``"a_s"``.
    mnu
        The sum of the neutrino masses, in eV.
    num_massive_neutrinos
        How many species share that mass. It is rounded.
    nnu
        The effective number of relativistic species.
    w, wa
        Dark energy's equation of state, w + wa (1 - a) at the scale factor a.
    """

    ombh2: float
    omch2: float
    h0: float
    n_s: float
    amplitude: float
    normalisation: str = "sigma_8"
    mnu: float = 0.06
    num_massive_neutrinos: float = 1
    nnu: float = 3.044
    w: float = -1.0
    wa: float = 0.0


@dataclass(frozen=True)
class HaloModel:
    """An HMCode version and its baryonic feedback.

    Parameters
    ----------
    version
        CAMB's name for it, such as ``"mead2016"`` or ``"mead2020_feedback"``.
    a
        The concentration amplitude, for the versions of 2015 and 2016. 3.13 is no feedback.
    eta
        The halo bloating of those versions. By default it is ``hmcode_eta(a)``.
    logt_agn
        log10 of the AGN temperature in kelvin, for ``mead2020_feedback``.
    """

    version: str = "mead2016"
    a: float = 3.13
    eta: float | None = None
    logt_agn: float = 7.8


@dataclass(frozen=True)
class CambSettings:
    """The trade between accuracy and time.

    Parameters
    ----------
    kmax
        The largest wavenumber that CAMB evolves, in 1/Mpc, and at least 1.
    zmax
        The highest redshift of the distances and spectra.
    nz
        At how many redshifts CAMB computes spectra, from 4 to 150.
    high_accuracy
        Whether to keep CAMB's own sampling and tolerances, which lensing does not need.
    threads
        How many CAMB may use. 0 leaves the number to OpenMP.
    """

    kmax: float = 10.0
    zmax: float = 6.0
    nz: int = 12
    high_accuracy: bool = False
    threads: int = 1  # 0 leaves the number to OpenMP

    def __post_init__(self) -> None:
        if not (self.kmax >= 1 and self.zmax > 0 and 4 <= self.nz <= 150 and self.threads >= 0):
            raise SbiError("CAMB needs kmax >= 1, zmax > 0, nz from 4 to 150 and threads >= 0.")


@dataclass(frozen=True)
class Distances:
    """The background expansion.

    Attributes
    ----------
    z
        Rising redshifts from 0, of shape (n_z,).
    comoving
        The comoving distance to each, in Mpc.
    hubble_rate
        H(z) / c at each, in 1/Mpc.
    """

    z: Array
    comoving: Array
    hubble_rate: Array


@dataclass(frozen=True)
class MatterPower:
    """What one run of CAMB gives.

    Attributes
    ----------
    distances
        At 300 redshifts up to `zmax`.
    linear, nonlinear
        At 48 redshifts up to `zmax`, and 320 wavenumbers from 1e-4 to 1e3 h/Mpc.
    derived
        The dimensionless sigma_8, s_8, a_s, omega_m, omega_b, omega_c, omega_nu and
        omega_lambda, all today.
    """

    distances: Distances
    linear: PowerGrid
    nonlinear: PowerGrid
    derived: dict[str, float]


def hmcode_eta(a: float) -> float:
    """Give the halo bloating that KiDS-1000 ties to HMCode's concentration amplitude.

    Parameters
    ----------
    a
        The dimensionless amplitude.

    Returns
    -------
    float
        eta = 0.98 - 0.12 a.
    """
    return 0.98 - 0.12 * a


def matter_power(cosmology: Cosmology, halo: HaloModel, settings: CambSettings) -> MatterPower:
    """Run CAMB once, for distances and the linear and nonlinear matter power.

    Parameters
    ----------
    cosmology
        The point in parameter space.
    halo
        The nonlinear model.
    settings
        The reach and the accuracy.

    Returns
    -------
    MatterPower
        On grids that do not depend on the cosmology. Distances are in Mpc, wavenumbers in h/Mpc
        and power in (Mpc/h)^3.

    Raises
    ------
    CambFailure
        If CAMB has no answer at this point.
    """
    # One thread by default: OpenMP threads do not survive the fork of `cosmosis --smp`.
    camb.config.ThreadNum = settings.threads
    if not (cosmology.amplitude > 0 and cosmology.mnu >= 0):
        raise CambFailure(f"{cosmology.normalisation} must be positive and mnu not negative")
    try:
        results = camb.get_results(_linear_parameters(cosmology, settings))
        derived = _normalise(results, cosmology)
        # HMCode runs once, on the transfer functions already in hand.
        results.Params.NonLinear = camb.model.NonLinear_pk
        results.Params.NonLinearModel.set_params(
            halo.version,
            HMCode_A_baryon=halo.a,
            HMCode_eta_baryon=hmcode_eta(halo.a) if halo.eta is None else halo.eta,
            HMCode_logT_AGN=halo.logt_agn,
        )
        results.calc_power_spectra()
        k_h, z, linear = results.get_linear_matter_power_spectrum()
        _, _, nonlinear = results.get_nonlinear_matter_power_spectrum()
        grid = _redshifts(settings.zmax, _N_DISTANCE_REDSHIFTS)
        distances = Distances(grid, results.comoving_radial_distance(grid), results.h_of_z(grid))
    except (camb.CAMBError, camb.CAMBValueError) as error:
        raise CambFailure(" ".join(str(error).split())) from None
    return MatterPower(distances, _resample(z, k_h, linear), _resample(z, k_h, nonlinear), derived)


def _redshifts(zmax: float, count: int) -> Array:
    """Even steps in the scale factor, in which the spectra are nearly polynomial."""
    z = 1 / np.linspace(1, 1 / (1 + zmax), count) - 1
    z[-1] = zmax
    return z


def _linear_parameters(cosmology: Cosmology, settings: CambSettings) -> camb.CAMBparams:
    parameters = camb.CAMBparams(
        WantCls=False, Want_CMB=False, DoLensing=False, WantDerivedParameters=False
    )
    parameters.set_dark_energy(w=cosmology.w, wa=cosmology.wa, dark_energy_model="ppf")
    parameters.set_cosmology(
        H0=100 * cosmology.h0,
        ombh2=cosmology.ombh2,
        omch2=cosmology.omch2,
        mnu=cosmology.mnu,
        nnu=cosmology.nnu,
        num_massive_neutrinos=round(cosmology.num_massive_neutrinos),
    )
    parameters.Reion.Reionization = False
    parameters.InitPower.set_params(ns=cosmology.n_s)
    parameters.set_matter_power(
        redshifts=_redshifts(settings.zmax, settings.nz)[::-1],
        kmax=settings.kmax,
        nonlinear=False,
        silent=True,
    )
    if not settings.high_accuracy:
        parameters.Transfer.high_precision = False
        # Time goes with the number of modes and of steps. Lensing smooths over the acoustic
        # wiggles that CAMB's defaults resolve, and is blind to the looser step control.
        parameters.Accuracy.TransferkBoost = 0.5
        parameters.Accuracy.IntTolBoost = 0.01
    return parameters


def _normalise(results: camb.CAMBdata, cosmology: Cosmology) -> dict[str, float]:
    """Set A_s to give the amplitude asked for, and return the derived parameters."""
    parameters = results.Params
    k_h, _, power = results.get_linear_matter_power_spectrum()
    sigma_8 = _sigma_8(k_h, power[0])
    s_8 = sigma_8 * np.sqrt(parameters.omegam / 0.3)
    a_s = parameters.InitPower.As
    if cosmology.normalisation == "a_s":
        scale = np.sqrt(cosmology.amplitude / a_s)
    else:
        scale = cosmology.amplitude / {"sigma_8": sigma_8, "s_8": s_8}[cosmology.normalisation]
    parameters.InitPower.As = a_s * scale**2
    return {
        "sigma_8": sigma_8 * scale,
        "s_8": s_8 * scale,
        "a_s": a_s * scale**2,
        "omega_m": parameters.omegam,
        "omega_b": parameters.omegab,
        "omega_c": parameters.omegac,
        "omega_nu": parameters.omeganu,
        "omega_lambda": 1 - parameters.omegam,
    }


def _sigma_8(k_h: Array, power: Array) -> float:
    """CAMB's own value is a trapezium sum over its samples, which are too few for that here."""
    log_k = np.linspace(np.log(k_h[0]), np.log(k_h[-1]), 2000)
    k = np.exp(log_k)
    top_hat = 3 * spherical_jn(1, 8 * k) / (8 * k)
    p_k = np.exp(CubicSpline(np.log(k_h), np.log(power))(log_k))
    return float(np.sqrt(np.trapezoid(k**3 * p_k * top_hat**2, log_k) / (2 * np.pi**2)))


def _resample(z: Array, k_h: Array, power: Array) -> PowerGrid:
    """Spline CAMB's few samples onto the fixed grid, with power laws beyond them."""
    if not (np.isfinite(power).all() and (power > 0).all()):
        raise CambFailure("the power spectrum is not finite and positive")
    spline = CubicSpline(np.log(k_h), np.log(power), axis=1)
    log_k = np.log(_K_H)
    inside = np.clip(log_k, np.log(k_h[0]), np.log(k_h[-1]))
    log_power = spline(inside) + spline(inside, 1) * (log_k - inside)
    fine_z = _redshifts(z[-1], _N_POWER_REDSHIFTS)
    in_time = CubicSpline(np.log1p(z), log_power)
    return PowerGrid(fine_z, _K_H, np.exp(in_time(np.log1p(fine_z))))

"""Small CosmoSIS modules with the keys of real ones. An ini picks one with `setup = <class>`."""

import time
from pathlib import Path

import numpy as np
from cosmosis.datablock import SectionOptions
from cosmosis.gaussian_likelihood import GaussianLikelihood

X = np.linspace(-1, 1, 6)
COVARIANCE = 0.09 * 0.4 ** np.abs(np.subtract.outer(range(6), range(6)))
DATA = np.array([0.1, 0.6, 0.3, 0.9, 0.7, 1.3])
VECTOR = ("toy", "vector")


def model(a, b, bend=0.3):
    a, b = np.asarray(a)[..., None], np.asarray(b)[..., None]
    return a + b * X + bend * a * b * X**2


def chi2(theory, data=DATA, covariance=COVARIANCE):
    return np.einsum("...i,ij,...j", theory - data, np.linalg.inv(covariance), theory - data)


def execute(block, module):
    module.do_likelihood(block)
    return 0


class Module:
    def __init__(self, options):
        self.options = SectionOptions(options)

    def option(self, name, default):
        return self.options[name] if self.options.has_value(name) else default

    def do_likelihood(self, block):
        self.run(block)


class Theory(Module):
    """The costly module. It marks each of its runs in the file `calls`."""

    def run(self, block):
        with Path("calls").open("a") as calls:
            calls.write(".")
        a = block["p", "a"] / self.option("a_unit", 1.0)
        b = block.get_double("p", "b", 0.5)
        if a > self.option("fail_above", np.inf):
            raise ValueError("unphysical")
        vector = model(a, b, self.option("bend", 0.3)) * self.option("unit", 1.0)
        if self.option("constant_point", False):
            vector[0] = 0.2
        block[VECTOR] = vector + self.option("jitter", 0.0) * np.random.randn(6)
        block["toy", "product"], block["toy", "timer"] = a * b, time.perf_counter()
        block["toy", "rough"], block["toy", "label"] = np.sin(1e5 * a), "text"


class Gaussian(GaussianLikelihood):
    """As CSL's 2pt_like."""

    like_name = "toy"

    def __init__(self, options):
        super().__init__(SectionOptions(options))

    def build_data(self):
        data = DATA * self.options.get_double("unit", 1.0) + self.options.get_double("offset", 0.0)
        if self.options.has_value("nan_at"):
            data[self.options["nan_at"]] = np.nan
        return X, data

    def build_covariance(self):
        size, scale = self.options.get_int("size", 6), self.options.get_double("scale", 1.0)
        return COVARIANCE[:size, :size] * self.options.get_double("unit", 1.0) ** 2 * scale

    def extract_theory_points(self, block):
        return block[VECTOR]


class StudentT(Gaussian):
    """As 2pt_like with sellentin = T."""

    def do_likelihood(self, block):
        super().do_likelihood(block)
        block["data_vector", "toy_simulation"] = np.full(6, np.nan)
        block["likelihoods", "toy_like"] = -4 * np.log1p(block["data_vector", "toy_chi2"] / 7)


class Penalised(Gaussian):
    def do_likelihood(self, block):
        super().do_likelihood(block)
        block["likelihoods", "toy_like"] += tie(block["p", "a"], block["p", "b"])


class Marginalised(Gaussian):
    """As 2pt_point_mass: a template is marginalised in the inverse covariance alone."""

    def build_inverse_covariance(self):
        return np.linalg.inv(COVARIANCE + 100 * np.outer(X**3, X**3))


class VaryingCovariance(Gaussian):
    constant_covariance = False

    def extract_covariance(self, block):
        return COVARIANCE * np.exp(2 * block["p", "a"])


class MovingData(Gaussian):
    def extract_theory_points(self, block):
        self.data_y = DATA + block["p", "b"] * X**2
        return block[VECTOR]


def skewed_noise(size=6):
    return 0.3 * np.random.exponential(size=size)


class OwnMethod(Gaussian):
    """Computes the theory too, so only its method can be rerun for free."""

    def extract_theory_points(self, block):
        Theory.run(self, block)
        return block[VECTOR]

    def option(self, _, default):
        return default

    def simulate_data_vector(self, x):
        return x + skewed_noise()


class OverwritesDraw(Gaussian):
    def do_likelihood(self, block):
        super().do_likelihood(block)
        block["data_vector", "toy_simulation"] = block[VECTOR] + skewed_noise()


class ScaleCuts(Module):
    """As KCAP's scale_cuts."""

    def run(self, block):
        section, kept = self.option("section", "likelihood"), slice(*self.option("keep", (0, 6)))
        covariance = COVARIANCE[kept, kept] * self.option("scale", 1.0)
        block[section, "theory"], block[section, "data"] = block[VECTOR][kept], DATA[kept]
        block[section, "covariance"] = covariance
        block[section, "inv_covariance"] = np.linalg.inv(covariance)


class MiniLike(Module):
    def run(self, block):
        section = self.option("section", "likelihood")
        residual = block[section, "data"] - block[section, "theory"]
        like = -residual @ block[section, "inv_covariance"] @ residual / 2
        block["likelihoods", self.option("like_name", "mini") + "_like"] = like


class Cosebis(Module):
    """As CSL's cl_to_cosebis, for two bins and two modes."""

    def run(self, block):
        block["cosebis", "n"] = np.array([1.0, 2.0])
        block["cosebis", "bin_1_1"], block["cosebis", "bin_2_1"] = block[VECTOR][:4].reshape(2, 2)
        block["cosebis", "bin_2_2"] = block[VECTOR][4:]


class SimpleLike(dict):
    """As CSL's simple_like, which keeps its data in a dictionary."""

    def __init__(self, _):
        super().__init__(data=DATA, covariance=COVARIANCE, inv_covariance=np.linalg.inv(COVARIANCE))

    def do_likelihood(self, block):
        block["cosebis", "n"]
        theory = np.concatenate([block["cosebis", f"bin_{pair}"] for pair in ("1_1", "2_1", "2_2")])
        block["data_vector", "cosebis_chi2"] = chi2(theory)
        block["likelihoods", "cosebis_like"] = -chi2(theory) / 2


class BossLike(Module):
    """As KCAP's mini_BOSS_like: independent bins, and Hartlap's factor in the inverse."""

    def run(self, block):
        like = 0.0
        for number, points in enumerate((slice(0, 3), slice(3, 6)), 1):
            theory, data, cov = block[VECTOR][points], DATA[points], COVARIANCE[points, points]
            like -= chi2(theory, data, cov / 0.8) / 2
            arrays = {"theory": theory, "data": data, "cov": cov, "simulation": data}
            for role, array in (arrays | {"inv_cov": 0.8 * np.linalg.inv(cov)}).items():
                if self.option("keep_theory_vector", False):
                    block["data_vector", f"boss_{role}_bin_{number}"] = array
        block["likelihoods", "boss_like"] = like


class Vectors(Module):
    """As our twopoint_vector: the keys of a likelihood, but none of its own."""

    def run(self, block):
        scale = np.exp(2 * block["p", "a"]) if self.option("varies", False) else 1.0
        block["data_vector", "toy_theory"], block["data_vector", "toy_data"] = block[VECTOR], DATA
        block["data_vector", "toy_covariance"] = COVARIANCE * scale


class OddKeys(Module):
    def run(self, block):
        block["mine", "measured"], block["mine", "errors"] = DATA, COVARIANCE
        block["likelihoods", "odd_like"] = -chi2(block[VECTOR]) / 2


class CopiesData(Module):
    def run(self, block):
        block["toy", "copy"] = block["data_vector", "toy_data"]


def tie(a, b):
    return -(((a - b - 0.4) / 0.1) ** 2) / 2


class PriorModule(Module):
    def run(self, block):
        if self.option("reads", ""):
            block[tuple(self.option("reads", "").split("/"))]
        noise = self.option("jitter", 0.0) * np.random.randn()
        block["likelihoods", "tie_like"] = tie(block["p", "a"], block["p", "b"]) + noise


class Noise(Module):
    """A user's simulator, whose noise is exponential."""

    def __init__(self, options):
        super().__init__(options)
        self.rng = np.random.default_rng(1)

    def run(self, block):
        time.sleep(self.option("sleep", 0.0))
        if np.random.rand() < self.option("fail_chance", 0.0):
            raise ValueError("unlucky")
        noise = {
            "global": skewed_noise,
            "gumbel": lambda: np.random.gumbel(scale=0.5, size=6),
            "held": lambda: 0.3 * self.rng.exponential(size=6),
            "frozen": lambda: 0.3 * np.random.default_rng(1).exponential(size=6),
        }[self.option("source", "global")]()
        key = tuple(self.option("key", "data_vector/toy_simulation").split("/"))
        block[key] = block[VECTOR] + noise
        if self.option("writes_data", False):
            block["data_vector", "toy_data"] = DATA + self.option("data_jitter", 0.0) * noise
        if self.option("writes_covariance", False):
            block["data_vector", "toy_covariance"] = COVARIANCE


class Tilt(Module):
    """A cheap module before the slow one. With `leaks`, it tells that one by a global."""

    def run(self, block):
        block["toy", "tilt"] = 2 * block["p", "b"]
        SlowLevel.leaked = block["p", "b"] * self.option("leaks", 0.0)


class SlowLevel(Module):
    """It needs only `a`, and marks each of its runs in the file `calls`."""

    leaked = 0.0

    def run(self, block):
        with Path("calls").open("a") as calls:
            calls.write(".")
        time.sleep(self.option("seconds", 0.0))
        block["scratch", "level"] = np.full(6, block["p", "a"] + self.leaked)
        block._copy_section("scratch", "slow")
        block._delete_section("scratch")


class FastLine(Module):
    """It finishes `model`, and changes what the slow module wrote."""

    def run(self, block):
        assert not block.has_section("scratch")
        if (b := block["toy", "tilt"] / 2) > self.option("fail_above", np.inf):
            raise ValueError("too steep")
        block[VECTOR] = model(block["slow", "level"][0], b)
        block["slow", "level"] = np.zeros(6)

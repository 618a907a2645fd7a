"""Saved models. Every later release must open them, so kinds only gain fields, with defaults."""

from sbi_sampler.estimators.densities.declared import FlatDensity, GaussianDensity, StudentDensity
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.densities.extended_summary import Discarded, ExtendedSummary
from sbi_sampler.estimators.densities.flow_density import FlowDensity
from sbi_sampler.estimators.densities.linear_posterior import LinearDensity
from sbi_sampler.estimators.densities.local_lines import LocalLines
from sbi_sampler.estimators.densities.networks import Scaling
from sbi_sampler.estimators.densities.neural_compressor import NeuralSummary
from sbi_sampler.estimators.densities.neural_joint import JointDensity
from sbi_sampler.estimators.densities.neural_posterior import (
    Coordinates,
    PosteriorDensity,
    PosteriorFrame,
)
from sbi_sampler.estimators.densities.neural_ratio import RatioDensity
from sbi_sampler.estimators.densities.residual_likelihood import ResidualLikelihood
from sbi_sampler.estimators.densities.scatter import Scatter
from sbi_sampler.estimators.flows.ensemble import Ensemble
from sbi_sampler.estimators.flows.joint import StackedJoint
from sbi_sampler.estimators.flows.maf import StackedMaf
from sbi_sampler.estimators.flows.posterior import StackedPosterior
from sbi_sampler.estimators.flows.ratio import StackedRatio
from sbi_sampler.estimators.flows.regressor import StackedRegressor
from sbi_sampler.estimators.pointwise.density import PointwiseDensity, Section
from sbi_sampler.estimators.pointwise.frames import Frame
from sbi_sampler.estimators.pointwise.marginals import Continuous, Counts, Gaussian
from sbi_sampler.estimators.pointwise.shapes import Shapes
from sbi_sampler.estimators.regression.gaussian_process import GaussianProcess
from sbi_sampler.estimators.regression.kernel import Kernel
from sbi_sampler.estimators.regression.linear_fit import LinearFit
from sbi_sampler.estimators.regression.success import Features, Success
from sbi_sampler.estimators.regression.vector_model import VectorModel
from sbi_sampler.model.origin import Origin
from sbi_sampler.model.scalar_terms import Correction
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.simulation.compression import LinearSummary
from sbi_sampler.simulation.student_t import StudentT

KINDS = {
    "coordinates": Coordinates,
    "continuous_points": Continuous,
    "correction": Correction,
    "counts": Counts,
    "discarded": Discarded,
    "ensemble": Ensemble,
    "evidence": Evidence,
    "extended_summary": ExtendedSummary,
    "features": Features,
    "flat_density": FlatDensity,
    "flow_density": FlowDensity,
    "frame": Frame,
    "gaussian_density": GaussianDensity,
    "gaussian_points": Gaussian,
    "gaussian_process": GaussianProcess,
    "joint": StackedJoint,
    "joint_density": JointDensity,
    "kernel": Kernel,
    "likelihood": Likelihood,
    "linear_density": LinearDensity,
    "linear_fit": LinearFit,
    "linear_summary": LinearSummary,
    "local_lines": LocalLines,
    "maf": StackedMaf,
    "neural_summary": NeuralSummary,
    "origin": Origin,
    "pointwise_density": PointwiseDensity,
    "posterior": StackedPosterior,
    "posterior_density": PosteriorDensity,
    "posterior_frame": PosteriorFrame,
    "ratio": StackedRatio,
    "ratio_density": RatioDensity,
    "regressor": StackedRegressor,
    "residual_density": ResidualLikelihood,
    "scaling": Scaling,
    "scatter": Scatter,
    "section": Section,
    "shapes": Shapes,
    "student_density": StudentDensity,
    "student_t": StudentT,
    "success": Success,
    "vector_model": VectorModel,
}

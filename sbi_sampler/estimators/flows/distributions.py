"""Parts that train through TensorFlow Probability, and their NumPy forms for saved models.

Its own NumPy substrate cannot serve those, since importing it loads TensorFlow.
"""

import numpy as np

from sbi_sampler.core.arrays import Tensor, log_sum_exp, namespace_of
from sbi_sampler.core.linalg import normal_log_prob

_ASINH_2 = float(np.arcsinh(2))


def sinh_arcsinh(x: Tensor, skew: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
    """Jones and Pewsey's map and its log-slope. A change of tail weight leaves 2 in place."""
    if namespace_of(x) is np:
        angle, scale = (np.arcsinh(x) + skew) * tail, 2 / np.sinh(_ASINH_2 * tail)
        return np.sinh(angle) * scale, np.log(np.cosh(angle) * (tail * scale) / np.sqrt(1 + x * x))
    import tensorflow_probability as tfp

    bijector = tfp.bijectors.SinhArcsinh(skew, tail)
    return bijector.forward(x), bijector.forward_log_det_jacobian(x, event_ndims=0)


def diagonal_log_prob(centred: Tensor, log_widths: Tensor) -> Tensor:
    """Of independent normals along the last axis."""
    xp = namespace_of(centred)
    return normal_log_prob(centred * xp.exp(-log_widths)) - xp.sum(log_widths, -1)


def mixture_log_prob(x: Tensor, logits: Tensor, means: Tensor, log_widths: Tensor) -> Tensor:
    """Of diagonal normals, whose `means` and `log_widths` are (..., components, columns)."""
    if (xp := namespace_of(x)) is np:
        terms = logits + diagonal_log_prob(x[..., None, :] - means, log_widths)
        return log_sum_exp(terms, -1) - log_sum_exp(logits, -1)
    from tensorflow_probability import distributions as tfd

    components = tfd.Independent(tfd.Normal(means, xp.exp(log_widths)), 1)
    return tfd.MixtureSameFamily(tfd.Categorical(logits), components).log_prob(x)

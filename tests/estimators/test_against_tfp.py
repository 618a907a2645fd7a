"""What saved models evaluate in NumPy, against TensorFlow Probability."""

import numpy as np
import pytest

from sbi_sampler.core.tensorflow import start_tensorflow
from sbi_sampler.estimators.flows.joint import JointFit, StackedJoint
from sbi_sampler.estimators.flows.maf import StackedMaf, made_masks
from sbi_sampler.estimators.flows.weights import unpack

RNG = np.random.default_rng(0)
X, CONDITIONS = (RNG.normal(0, 2, (2, 200, size)).astype(np.float32) for size in (3, 2))


@pytest.fixture(autouse=True)
def tf():
    start_tensorflow("cpu")
    import tensorflow

    return tensorflow


def perturbed(network):
    rng = np.random.default_rng(1)
    weights = network.initial_weights(rng)
    return weights + rng.normal(0, 0.1, weights.shape).astype(np.float32)


@pytest.mark.parametrize("member", [0, 1])
def test_a_stack_of_mafs_is_a_transformed_distribution_for_each_member(tf, member):
    from tensorflow_probability import bijectors as tfb
    from tensorflow_probability import distributions as tfd

    depths = (3, 2)
    flow = StackedMaf.random(3, 2, depths, np.random.default_rng(0), shaped=False, hidden=8)
    flat = perturbed(flow)
    weights = {name: block[member] for name, block in unpack(flat, flow._shapes).items()}

    def made(layer):
        def shift_and_log_scale(x):
            values = tf.concat([x, CONDITIONS[member]], -1)
            for index, mask in enumerate(made_masks(flow.orders[layer][member], 2, 8)):
                values = tf.tanh(values) if index else values
                values = values @ (weights[f"kernel{layer}.{index}"] * mask)
                values += weights[f"bias{layer}.{index}"]
            return values[:, :3], 4 * tf.tanh(values[:, 3:] / 4)

        return tfb.MaskedAutoregressiveFlow(shift_and_log_scale)

    chain = tfb.Chain([made(layer) for layer in range(depths[member])])
    reference = tfd.TransformedDistribution(tfd.MultivariateNormalDiag(tf.zeros(3)), chain)
    found = flow.log_prob(flat, X, CONDITIONS)[member]
    np.testing.assert_allclose(found, reference.log_prob(X[member]), rtol=1e-4)
    # Its forward pass undoes ours only if the masks are autoregressive.
    normal = flow.normalise(flat, X, CONDITIONS)[0][member]
    np.testing.assert_allclose(chain.forward(normal), X[member], atol=1e-4)


@pytest.mark.parametrize("name", ["front", "conditional", "joint"])
def test_numpy_gives_the_density_that_was_trained(tf, name):
    front = StackedMaf.random(3, 2, (0, 0), np.random.default_rng(0), shaped=True, hidden=8)
    joint = StackedJoint(front)
    network = {"front": front, "conditional": joint, "joint": JointFit(joint)}[name]
    inputs = perturbed(front if name == "front" else joint), X, CONDITIONS
    trained = network.log_prob(*map(tf.constant, inputs))
    np.testing.assert_allclose(network.log_prob(*inputs), trained, rtol=1e-4)

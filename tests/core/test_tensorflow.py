"""Our programs run without TensorFloat-32, whatever the user's own setting is."""

import subprocess
import sys

import numpy as np
import pytest

from sbi_sampler import Prior, SbiError, Target, nested_sample
from sbi_sampler.core.tensorflow import start_tensorflow
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.maf import StackedMaf


@pytest.fixture
def switch():
    device = start_tensorflow("cpu")
    import tensorflow as tf

    before = tf.config.experimental.tensor_float_32_execution_enabled()
    with tf.device(device):
        yield tf.config.experimental
    tf.config.experimental.enable_tensor_float_32_execution(before)


def test_starting_tensorflow_leaves_its_default_alone():
    code = (
        "from sbi_sampler.core.tensorflow import start_tensorflow; start_tensorflow('cpu');"
        "import tensorflow as tf; assert tf.config.experimental.tensor_float_32_execution_enabled()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_training_is_compiled_with_full_precision_products(switch):
    from sbi_sampler.estimators.flows.trainer import Trainer

    rng, products = np.random.default_rng(0), []
    flow = StackedMaf.random(2, 2, (1,), rng, shaped=False)
    trainer = Trainer(flow, "/CPU:0")
    program = trainer.program

    def compile_only(weights, *inputs):
        lines = program.experimental_get_compiler_ir(weights, *inputs)("hlo").splitlines()
        products.extend(line for line in lines if " dot(" in line)
        return weights, 0

    trainer.program = compile_only
    examples = Examples(*rng.normal(size=(2, 50, 2)), np.arange(50))
    switch.enable_tensor_float_32_execution(True)
    trainer.train(flow.initial_weights(rng), examples, rng, learning_rate=0.0, patience=1)
    assert products
    assert all("operand_precision={highest,highest}" in line for line in products)
    assert switch.tensor_float_32_execution_enabled()


@pytest.mark.parametrize("setting", [True, False])
def test_nested_sampling_puts_the_setting_back_even_if_it_fails(switch, setting):
    seen = []

    def log_likelihood(theta):
        seen.append(switch.tensor_float_32_execution_enabled())
        return np.sin(theta[:, 0])  # which cannot be traced

    switch.enable_tensor_float_32_execution(setting)
    with pytest.raises(SbiError, match="marked traceable"):
        nested_sample(Target(Prior({"x": (0, 1)}), log_likelihood, traceable=True))
    assert seen[-1] is False
    assert switch.tensor_float_32_execution_enabled() == setting

"""Load TensorFlow quietly, on the device that the user asked for."""

import functools
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from sbi_sampler.core.errors import SbiError


@functools.cache
def start_tensorflow(device: str) -> str:
    """Import TensorFlow and return its name for `device`, which is auto, cpu or gpu."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with _stderr_only_on_error(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        is_ours = "tensorflow" not in sys.modules  # a pipeline's module may have set it up
        import tensorflow as tf

        gpus = tf.config.list_physical_devices("GPU")
        if is_ours:
            tf.get_logger().setLevel("ERROR")
            tf.config.set_visible_devices([] if device == "cpu" else gpus[:1], "GPU")
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
        name = "/GPU:0" if gpus and device != "cpu" else "/CPU:0"
        import tensorflow_probability as tfp

        with tf.device(name):  # XLA and TensorFlow Probability announce their first use
            tf.function(tfp.distributions.Normal(0.0, 1.0).log_prob, jit_compile=True)(tf.ones(1))
    if device == "gpu" and not gpus:
        raise SbiError(
            "device = gpu, but TensorFlow sees no GPU. Install the `cuda` extra or load your "
            "cluster's CUDA, or set device = auto."
        )
    return name


@contextmanager
def running_on(name: str) -> Iterator[None]:
    """For calls of our programs, on the device that `start_tensorflow` named, without TF32.

    The switch is one for the whole process. XLA reads it when it compiles, which is at a program's
    first call and not when it is traced, and cuBLAS reads it again as the program runs.
    """
    import tensorflow as tf

    was_on = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        with tf.device(name):
            yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_on)


@contextmanager
def _stderr_only_on_error() -> Iterator[None]:
    """TensorFlow's C++ start-up messages ignore every logging setting."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as captured:
        os.dup2(captured.fileno(), 2)
        try:
            yield
        except Exception:
            captured.seek(0)
            os.write(original, captured.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)

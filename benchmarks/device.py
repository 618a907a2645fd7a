"""Every compiled program on the CPU and, if TensorFlow sees one, on the GPU.

`python -m benchmarks.device export FOLDER [NAME ...]` also writes them as StableHLO, with their
inputs and results, for `device_jax.py` to run on a machine that has JAX and no TensorFlow.
"""

import gzip
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import runs
from sbi_sampler.core.tensorflow import running_on, start_tensorflow

BEST = start_tensorflow("auto")

import tensorflow as tf  # noqa: E402

from benchmarks.device_programs import Program, programs  # noqa: E402


def compiled(program: Program) -> tuple[tf.function, list[np.ndarray]]:
    """With flat inputs, which are the StableHLO module's too."""

    def function(*flat):
        return program.function(*tf.nest.pack_sequence_as(program.inputs, flat))

    inputs = [np.asarray(leaf) for leaf in tf.nest.flatten(program.inputs)]
    return tf.function(function, jit_compile=True, autograph=False), inputs


def run(program: Program, device: str, calls: int) -> np.ndarray:
    """The first call includes compiling."""
    function, inputs = compiled(program)
    with running_on(device):
        tensors, times = [tf.constant(array) for array in inputs], []
        for _ in range(calls):
            started = time.perf_counter()
            result = function(*tensors)[0].numpy()
            times.append(f"{time.perf_counter() - started:.3g} s")
    print(f"{program.name} on {device}: {', then '.join(times)}", flush=True)
    return result


def expected(program: Program, calls: int) -> np.ndarray:
    return run(program, "/CPU:0", calls) if program.exact is None else np.array(program.exact)


def export(folder: Path, names: Sequence[str]) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    index = folder / "expected.json"
    records = json.loads(index.read_text()) if names and index.exists() else {}
    for program in programs():
        if names and program.name not in names:
            continue
        function, inputs = compiled(program)
        with running_on("/CPU:0"):  # which records full precision in the module
            module = function.experimental_get_compiler_ir(*map(tf.constant, inputs))("stablehlo")
        (folder / f"{program.name}.mlir.gz").write_bytes(gzip.compress(module.encode(), 1))
        np.savez_compressed(folder / f"{program.name}.npz", *inputs)
        result = expected(program, calls=1).tolist()
        records[program.name] = {"expected": result, "tolerance": program.tolerance}
        index.write_text(json.dumps(records))
    return 0


def compare() -> int:
    if BEST == "/CPU:0":
        print("TensorFlow sees no GPU, so there is nothing to compare with.")
        return 0
    met = []
    for program in programs():
        difference = np.abs(expected(program, calls=2) - run(program, BEST, calls=2)).max()
        met.append(runs.report(f"{program.name}, difference", difference, program.tolerance))
    return int(not all(met))


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            sys.exit(compare())
        case ["export", folder, *names]:
            sys.exit(export(Path(folder), names))
        case _:
            sys.exit(__doc__)

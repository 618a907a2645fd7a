"""The same training and density evaluation on the CPU and, if there is one, on the GPU."""

import sys
import time

import numpy as np

from sbi_sampler.estimators.examples import Examples
from sbi_sampler.estimators.flows.backend import start_tensorflow

ROWS, STEPS = 12_800, 1000


def run(device: str) -> tuple[float, float]:
    """The six flows of `method = paper`, in 12 dimensions. Gives seconds, and the final loss."""
    from sbi_sampler.estimators.flows.ensemble import FlowEnsemble
    from sbi_sampler.estimators.flows.maf import StackedMaf

    rng = np.random.default_rng(0)
    conditions = rng.standard_normal((ROWS, 12))
    examples = Examples(
        np.sin(conditions) + rng.gumbel(size=(ROWS, 12)), conditions, np.arange(ROWS)
    )
    flow = StackedMaf(12, 12, (3, 4, 5, 6, 7, 8), rng, shaped=False)
    ensemble, weights, times = FlowEnsemble(flow, device), flow.initial_weights(rng), []
    for steps in (100, STEPS):  # the first call compiles
        started = time.perf_counter()
        options = {"learning_rate": 1e-3, "patience": STEPS, "most_steps": steps}
        trained = ensemble.train(weights, examples, np.random.default_rng(1), **options)
        times.append(time.perf_counter() - started)
    started = time.perf_counter()
    trained.log_prob(examples.x, conditions)
    print(
        f"{device}: compiling {times[0]:.1f} s, {STEPS} steps {times[1]:.1f} s, {ROWS} densities "
        f"{time.perf_counter() - started:.2f} s, validation loss {trained.validation_loss:.3f}"
    )
    return times[1], trained.validation_loss


def main() -> int:
    best = start_tensorflow("auto")
    cpu_seconds, cpu_loss = run("/CPU:0")
    if best == "/CPU:0":
        print("TensorFlow sees no GPU, so there is nothing to compare with.")
        return 0
    seconds, loss = run(best)
    print(f"The GPU trains {cpu_seconds / seconds:.1f} times as fast as the CPU.")
    return int(abs(loss - cpu_loss) > 0.05)


if __name__ == "__main__":
    sys.exit(main())

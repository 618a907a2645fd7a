"""One evidence by one sampler, from a cold start: `evidence SAMPLER PROBLEM SETTINGS_AS_JSON`.

Prints ln Z less the exact value, its stated error, and times. `seconds` includes compiling, and
`scaling_seconds` is the part of it that is known to grow as 1 / error**2.
"""

import json
import sys
import time

import numpy as np
from scipy import special

from benchmarks import nested_problems


def ours():
    from sbi_sampler.core.tensorflow import start_tensorflow
    from sbi_sampler.sampling.nested.sampler import nested_sample

    start_tensorflow("cpu")

    def run(problem, **settings):
        result = nested_sample(problem.target(), device="cpu", **settings)
        return result.log_z, result.log_z_error, 0

    return run


def nautilus():
    from nautilus import Sampler

    def run(problem, n_eff, **settings):
        target = problem.target()

        def log_likelihood(unit):  # our table of quantiles is quicker than SciPy's
            return target.log_likelihood(target.prior.from_normal(special.ndtri(unit)))

        options = {"n_dim": len(target.prior), "vectorized": True, "seed": 0, **settings}
        sampler = Sampler(lambda unit: unit, log_likelihood, **options)
        # With the exploration kept, so few live points bias ln Z by four times its error.
        sampler.run(n_eff=n_eff, discard_exploration=True)
        return sampler.log_z, sampler.n_eff**-0.5, 0

    return run


def blackjax():
    import blackjax
    import jax
    import jax.numpy as jnp

    from sbi_sampler.sampling.nested.weights import Quadrature

    jax.config.update("jax_enable_x64", True)

    def run(problem, live_points, deleted_share):
        prior, rng = problem.target().prior, np.random.default_rng(0)
        is_normal = np.array([m.dist.name != "uniform" for m in prior.marginals])

        def log_prior(x):  # every prior here is flat or a unit normal; constants cancel
            inside = jnp.all((prior.lower < x) & (x < prior.upper))
            return jnp.where(inside, -jnp.sum(is_normal * x**2) / 2, -jnp.inf)

        sampler = blackjax.nss(
            logprior_fn=log_prior,
            loglikelihood_fn=lambda x: problem.log_likelihood(x[None], jnp)[0],
            num_inner_steps=max(5, 2 * len(prior)),  # the least that its manual recommends
            num_delete=int(deleted_share * live_points),
        )
        state = jax.jit(sampler.init)(prior.from_unit(rng.random((live_points, len(prior)))))
        step, dead, times = jax.jit(sampler.step), [], []
        while not float(state.integrator.logZ_live) < float(state.integrator.logZ) - 3:
            state, info = step(np.array([0, len(dead)], np.uint32), state)
            dead.append(jax.block_until_ready(info.particles))
            times.append(time.perf_counter())
        # Summed in NumPy, which spares BlackJAX the compiling of its own sums.
        points = [*dead, state.particles]
        values = np.concatenate([p.loglikelihood for p in points])
        birth = np.nan_to_num(np.concatenate([p.loglikelihood_birth for p in points]), nan=-np.inf)
        total = Quadrature(np.sort(values), birth, np.zeros(len(values), int), excluded=0)
        return total.log_z, total.log_z_error, np.median(np.diff(times)) * len(times)

    return run


def main(sampler: str, problem_name: str, settings: str) -> None:
    problem, started = getattr(nested_problems, problem_name)(), time.perf_counter()
    run = {"ours": ours, "nautilus": nautilus, "blackjax": blackjax}[sampler]()
    imported, cpu_imported = time.perf_counter(), time.process_time()
    log_z, error, scaling_seconds = run(problem, **json.loads(settings))
    result = {
        "miss": log_z - problem.log_z,
        "error": error,
        "seconds": time.perf_counter() - imported,
        "scaling_seconds": scaling_seconds,
        "cpu_seconds": time.process_time() - cpu_imported,
        "import_seconds": imported - started,
    }
    print(json.dumps({key: round(float(value), 4) for key, value in result.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])

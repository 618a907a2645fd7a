"""Join the stores of runs that differ only in their seed."""

from collections.abc import Mapping

import numpy as np

from sbi_sampler.core.errors import SbiError
from sbi_sampler.runs.fingerprint import ANYTHING, SEED_LABEL, changes
from sbi_sampler.runs.manifest import reference_request
from sbi_sampler.runs.recheck import DRAWS, Ruler, changed_priors
from sbi_sampler.simulation.records import Outcome, Request
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import DESIGN


def merged_store(stores: Mapping[str, Store]) -> Store:
    """A store in memory whose first round is every distinct simulation of the named `stores`.

    The fullest store also gives its probe and first derivatives, which are then not run again.
    """
    first_name, first = next(iter(stores.items()))
    for name, store in stores.items():
        if differences := _differences(first, store):
            raise SbiError(
                f"{name} is not from the same pipeline as {first_name}; this differs: "
                f"{', '.join(differences)}."
            )
    base = max(stores.values(), key=lambda store: len(store.outcomes))
    is_noisy = any(outcome.draws is not None for outcome in base.outcomes.values())

    def identity(request: Request) -> tuple[bytes, int | None]:
        """Without noise, another seed at the same point is the same simulation."""
        return request.theta.tobytes(), request.seed if is_noisy else None

    groundwork = [
        batch
        for batch in base.batches.values()
        if batch.round == 0 and batch.purpose != DESIGN and not base.unfinished([batch])
    ]
    pool = {
        identity(request): (request, outcome)
        for store in stores.values()
        for _, request, outcome in store.finished()
    }
    merged = Store.create(None, _manifest(base, stores), base.arrays)
    for batch in groundwork:
        _add(merged, batch.purpose, [(r, base.outcomes[r.index]) for r in batch.requests])
        for request in batch.requests:
            pool.pop(identity(request), None)
    if pool:
        # Seeds are random, so this shuffles: the last rows of a batch test a fit to the others.
        _add(merged, DESIGN, sorted(pool.values(), key=lambda finished: finished[0].seed))
    return merged


def _differences(a: Store, b: Store) -> list[str]:
    found = changes(_any_seed(a), _any_seed(b))
    if found := found or changed_priors(a.manifest["prior"], b.manifest["prior"]):
        return found
    if a.manifest["layout"] != b.manifest["layout"]:
        return ["the data vector, or how its noise is drawn (set [sbi] noise_module)"]
    # An input that no option names shows only here. Nodes may differ in a mock's last bits.
    return [
        f"the {name.partition('_')[0]}"
        for name, array in a.arrays.items()
        if name not in b.arrays or not np.allclose(array, b.arrays[name], rtol=1e-6, atol=0)
    ] or _differences_at_the_start(a, b)


def _differences_at_the_start(a: Store, b: Store) -> list[str]:
    """In what no seed decides. Every task has run the start values twice."""
    if (start := reference_request(a)) is None:
        return []
    ours, theirs = (
        [
            o
            for _, r, o in s.finished()
            if o.failure is None and np.array_equal(r.theta, start.theta)
        ]
        for s in (a, b)
    )
    changed = Ruler(a).certain(ours[0], theirs) if ours and theirs else []
    return [label for label in changed if label != DRAWS]


def _any_seed(store: Store) -> dict[str, str]:
    return {**store.manifest["fingerprint"], SEED_LABEL: ANYTHING}


def _manifest(base: Store, stores: Mapping[str, Store]) -> dict:
    sources = sorted({store.manifest["id"] for store in stores.values()})
    return {**base.manifest, "fingerprint": _any_seed(base), "merged_from": sources}


def _add(store: Store, purpose: str, simulations: list[tuple[Request, Outcome]]) -> None:
    requests, outcomes = zip(*simulations, strict=True)
    store.add_finished(
        0, purpose, (r.theta for r in requests), outcomes, (r.seed for r in requests)
    )

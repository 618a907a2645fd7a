"""The `sbi` package on one black box: python sbi_black_box.py FOLDER nle|npe SIMULATIONS

It prints the C2ST and the CPU time of three sequential rounds and 5,000 samples. Each point is
first made roughly Gaussian. NPE then learns its own summaries with an embedding network. NLE takes
a linear regression of the parameters on the points and their squares.
"""

import configparser
import contextlib
import json
import runpy
import sys
import time
from pathlib import Path

import numpy as np
import torch
from sbi.inference import NLE, NPE
from sbi.inference.posteriors import posterior_parameters
from sbi.neural_nets import posterior_nn
from sbi.neural_nets.embedding_nets import FCEmbedding
from sbi.utils import BoxUniform
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import QuantileTransformer

ROUNDS, SAMPLES = 3, 5000
SLICE = posterior_parameters.MCMCPosteriorParameters(num_chains=100, thin=1, warmup_steps=50)


def main(folder: Path, method: str, simulations: int) -> None:
    model, rng = runpy.run_path(str(folder / "model.py")), np.random.default_rng(0)
    (values := configparser.ConfigParser()).read(folder / "values.ini")
    lower, _, upper = torch.tensor([list(map(float, v.split())) for v in values["p"].values()]).T
    prior, size, started = BoxUniform(lower, upper), simulations // ROUNDS, time.process_time()
    torch.manual_seed(0)

    def simulate(theta: torch.Tensor) -> np.ndarray:
        return np.array([model["simulate"](row[None], rng) for row in theta.double().numpy()])

    vectors = simulate(theta := prior.sample((size,)))
    normal = QuantileTransformer(output_distribution="normal", n_quantiles=size).fit(vectors)

    def features(vectors: np.ndarray) -> np.ndarray:
        scores = normal.transform(vectors).clip(-3.5, 3.5)
        return scores if method == "npe" else np.hstack([scores, scores**2])

    regression = RidgeCV(np.geomspace(0.1, 1e4, 11), alpha_per_target=True)
    regression.fit(features(vectors), theta.numpy())

    def summaries(vectors: np.ndarray) -> torch.Tensor:
        found = features(vectors)
        return torch.tensor(found if method == "npe" else regression.predict(found)).float()

    embedding = FCEmbedding(vectors.shape[1], 2 * len(lower))
    inference = (
        NPE(prior, posterior_nn("maf", embedding_net=embedding), show_progress_bars=False)
        if method == "npe"
        else NLE(prior, show_progress_bars=False)
    )
    proposal, options = prior, {} if method == "npe" else {"posterior_parameters": SLICE}
    for number in range(1, ROUNDS + 1):
        with contextlib.redirect_stdout(sys.stderr):
            drawn_from = {"proposal": proposal} if method == "npe" else {}
            inference.append_simulations(theta, summaries(vectors), **drawn_from).train()
            proposal = inference.build_posterior(**options)
            proposal.set_default_x(summaries(model["DATA"][None]))
            count = size if number < ROUNDS else SAMPLES
            theta = proposal.sample((count,), show_progress_bars=False)
        if number < ROUNDS:
            vectors = simulate(theta)
    seconds, exact = time.process_time() - started, np.load(folder / "exact.npz")["samples"]
    c2st = runpy.run_path(str(folder.parent / "run.py"))["c2st"]
    score = c2st(rng.permutation(theta.double().numpy()), exact.astype(float))
    print(json.dumps({"c2st": round(score, 3), "cpu": round(seconds)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))

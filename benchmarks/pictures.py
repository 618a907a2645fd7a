"""The manual's two pictures. `curve` plots what `accuracy` last measured."""

import json
import subprocess
import sys
from collections.abc import Sequence

import emcee
import matplotlib.pyplot as plt
import numpy as np

from benchmarks import runs

WALKERS, STEPS, BURN_IN = 48, 18_000, 2000
# Measured on the same cases with one noisy draw per simulation; see docs/benchmarks.md.
PEERS = {
    "noisy_mock": {
        "PyDELFI": {2000: 0.66, 4000: 0.57, 11_000: 0.53},
        "sbi, sequential NLE": {1000: 0.74, 2000: 0.64, 4000: 0.59, 7000: 0.56, 11_000: 0.59},
        "sbi, NPE": {1000: 0.79, 2000: 0.71, 11_000: 0.62},
    },
    "skewed": {"sbi, sequential NLE": {4000: 0.73, 11_000: 0.65}},
}
OURS = {
    "noisy_mock": {"cosmosis-sbi": "gaussian", "cosmosis-sbi, one draw each": "one_draw"},
    "skewed": {"cosmosis-sbi, one draw each": "skewed"},
}
COLOURS = dict(
    zip([*OURS["noisy_mock"], *PEERS["noisy_mock"]], ("C0", "C9", "C1", "C2", "C4"), strict=True)
)


def reference() -> bool:
    """CosmoSIS's emcee on the stand-in, which must run for 50 autocorrelation times."""
    chain, _ = runs.cosmosis(
        "emcee",
        runs.STANDIN / "gaussian.ini",
        f"emcee.walkers={WALKERS}",
        f"emcee.samples={STEPS}",
        "emcee.nsteps=2000",
        "standin.likelihood_only=T",
        "runtime.verbosity=quiet",
    )
    steps = np.loadtxt(chain, usecols=range(12)).reshape(-1, WALKERS, 12)[BURN_IN:]
    longest = emcee.autocorr.integrated_time(steps, tol=0).max()
    return runs.report("emcee's autocorrelation time", longest, len(steps) / 50)


def overlay() -> bool:
    ours, _ = runs.cosmosis("overlay", runs.STANDIN / "gaussian.ini", *runs.SBI)
    legend = [
        f"emcee, {WALKERS * STEPS:,} samples",
        f"sbi, {runs.metadata(ours, 'simulations')} simulations",
    ]
    parameters = ["omega_m", "sigma_8", "s_8", "intrinsic_alignment_parameters--a", "n_s", "h0"]
    command = [
        *("cosmosis-sbi", "plot", runs.RESULTS / "emcee" / "chain.txt", ours),
        *("--burn", BURN_IN / STEPS, "--labels", *legend, "--params", *parameters),
        *("--output", runs.ROOT / "docs" / "emcee_and_sbi.png"),
    ]
    return subprocess.run(list(map(str, command)), check=False).returncode == 0


def curve() -> bool:
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, width_ratios=(3, 2))
    for panel, case, title in zip(panels, OURS, ("Gaussian noise", "Skewed noise"), strict=True):
        for label, group in OURS[case].items():
            results = [
                json.loads(p.read_text()) for p in runs.RESULTS.glob(f"{group}-{case}-[0-9]*.json")
            ]
            points = sorted((result["simulations"], result["c2st_12d"]) for result in results)
            panel.plot(*zip(*points, strict=True), "o-", label=label, color=COLOURS[label])
        for label, scores in PEERS[case].items():
            panel.plot(
                list(scores), list(scores.values()), "s--", label=label, color=COLOURS[label]
            )
        panel.axhline(0.5, color="grey", linewidth=0.8)
        panel.set(xscale="log", xlabel="simulations", title=title)
        ticks = [250, 1000, 4000, 11_000] if case == "noisy_mock" else [4000, 11_000]
        panel.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        panel.minorticks_off()
    panels[0].set_ylabel("12-dimensional C2ST (0.5 is exact)")
    entries = panels[0].get_legend_handles_labels()
    figure.legend(
        *entries, frameon=False, fontsize=9, ncols=5, loc="center", bbox_to_anchor=(0.5, -0.07)
    )
    figure.savefig(runs.ROOT / "docs" / "c2st_by_simulations.png", dpi=130, bbox_inches="tight")
    return True


def main(names: Sequence[str] = ()) -> int:
    steps = {"reference": reference, "overlay": overlay, "curve": curve}
    met = [steps[name]() for name in names or steps]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Names and LaTeX labels for CosmoSIS's `section--name` columns."""

import re
from collections import Counter
from collections.abc import Sequence

_COSMOLOGY = {
    "a_s": "A_s",
    "h0": "h",
    "log1e10as": r"\ln(10^{10} A_s)",
    "mnu": r"\Sigma m_\nu",
    "n_s": "n_s",
    "ombh2": r"\omega_b",
    "omch2": r"\omega_c",
    "omega_b": r"\Omega_b",
    "omega_c": r"\Omega_c",
    "omega_k": r"\Omega_k",
    "omega_lambda": r"\Omega_\Lambda",
    "omega_m": r"\Omega_m",
    "s_8": "S_8",
    "s_8_input": "S_8",
    "sigma_8": r"\sigma_8",
    "tau": r"\tau",
    "w": "w_0",
    "wa": "w_a",
}
_LABELS = {f"cosmological_parameters--{name}": label for name, label in _COSMOLOGY.items()} | {
    "halo_model_parameters--a": r"A_\mathrm{bary}",
    "halo_model_parameters--logt_agn": r"\log T_\mathrm{AGN}",
    "intrinsic_alignment_parameters--a": r"A_\mathrm{IA}",
    "intrinsic_alignment_parameters--alpha": r"\eta_\mathrm{IA}",
}
_NUMBERED = {
    r".*--uncorr_bias_(\d+)": r"\delta_{z,%s}",
    r"(?:nofz_shifts|.*photoz_errors)--bias_(\d+)": r"\Delta z_{%s}",
    r"shear_calibration_parameters--m(\d+)": r"m_{%s}",
}


def latex_label(name: str) -> str:
    for pattern, label in _NUMBERED.items():
        if number := re.fullmatch(pattern, name):
            return label % number[1]
    return _LABELS.get(name, _upright(name.rpartition("--")[2]))


def latex_labels(names: Sequence[str]) -> list[str]:
    """Columns that would share a label get their full names."""
    labels = [latex_label(name) for name in names]
    return [
        label if labels.count(label) == 1 else _upright(name)
        for name, label in zip(names, labels, strict=True)
    ]


def short_names(names: Sequence[str]) -> list[str]:
    """Without the section, wherever that leaves no doubt."""
    tails = [name.rpartition("--")[2] for name in names]
    counts = Counter(tails)
    return [
        _safe(tail if counts[tail] == 1 else name) for name, tail in zip(names, tails, strict=True)
    ]


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "_", text)


def _upright(text: str) -> str:
    plain = _safe(text).replace("_", r"\_")
    return rf"\mathrm{{{plain}}}"

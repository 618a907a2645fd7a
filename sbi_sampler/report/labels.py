"""Names and LaTeX labels for CosmoSIS's `section--name` columns."""

import re
from collections import Counter
from collections.abc import Sequence

_COSMOLOGY = {
    "a_s": "A_s",
    "h0": "h",
    "mnu": r"\Sigma m_\nu",
    "n_s": "n_s",
    "ombh2": r"\omega_b",
    "omch2": r"\omega_c",
    "omega_b": r"\Omega_b",
    "omega_m": r"\Omega_m",
    "s_8": "S_8",
    "s_8_input": "S_8",
    "sigma_8": r"\sigma_8",
    "w": "w_0",
    "wa": "w_a",
}
_LABELS = {f"cosmological_parameters--{name}": label for name, label in _COSMOLOGY.items()} | {
    "halo_model_parameters--a": r"A_\mathrm{bary}",
    "halo_model_parameters--logt_agn": r"\log T_\mathrm{AGN}",
    "intrinsic_alignment_parameters--a": r"A_\mathrm{IA}",
}


def latex_label(name: str) -> str:
    if shift := re.fullmatch(r".*--uncorr_bias_(\d+)", name):
        return rf"\delta_{{z,{shift[1]}}}"
    plain = _safe(name.rpartition("--")[2]).replace("_", r"\_")
    return _LABELS.get(name, rf"\mathrm{{{plain}}}")


def short_names(names: Sequence[str]) -> list[str]:
    """Without the section, wherever that leaves no doubt."""
    tails = [name.rpartition("--")[2] for name in names]
    counts = Counter(tails)
    return [
        _safe(tail if counts[tail] == 1 else name) for name, tail in zip(names, tails, strict=True)
    ]


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "_", text)

"""The classifier two-sample test (C2ST)."""

import warnings

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError

MOST_ROWS = 5000
FEWEST_ROWS = 50
_FOLDS = 5
_GAP = 0.1  # of a fold, on each side of it, that is neither tested nor trained on
_FLAT = 1e-10  # a direction with this share of the largest variance holds only rounding errors


def c2st(samples: Array, reference: Array) -> float:
    """How often a classifier tells rows of the two apart: 0.5 if they are alike, and at most 1.

    Rows have equal weights and stand in the order in which they were drawn. Both sets are thinned
    evenly to the shorter, and to `MOST_ROWS`. A fold is an unbroken stretch of each, and copies of
    a row share one, so the classifier gains nothing by remembering where a chain has lingered.
    """
    first, second = _checked(samples), _checked(reference)
    if first.shape[1] != second.shape[1]:
        raise SbiError(f"C2ST cannot compare {first.shape[1]} columns with {second.shape[1]}.")
    size = min(len(first), len(second), MOST_ROWS)
    first, second = _thinned(first, size), _thinned(second, size)
    rows, labels = np.concatenate([first, second]), np.repeat([0, 1], size)
    places = _FOLDS * np.concatenate([_places(first), _places(second)])[_first_copies(rows)]
    rows, accuracies = _whitened(rows), []
    for fold in range(_FOLDS):
        tested, trained = places.astype(int) == fold, np.abs(places - fold - 0.5) > 0.5 + _GAP
        counts = np.bincount(labels[tested], minlength=2)
        if not counts.all() or np.bincount(labels[trained], minlength=2).min() < 2 * _FOLDS:
            raise SbiError("C2ST needs more distinct rows than these samples have.")
        is_right = _predict(rows[trained], labels[trained], rows[tested]) == labels[tested]
        accuracies.append(np.bincount(labels[tested], is_right) / counts)
    return float(np.mean(accuracies))


def _first_copies(rows: Array) -> Array:
    _, first, kind = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    return first[kind.ravel()]


def _places(rows: Array) -> Array:
    """How far along the set each row would be, from 0 to 1, if copies stood together."""
    first = _first_copies(rows)
    counts = np.bincount(first)
    return (counts.cumsum() - counts / 2)[first] / len(rows)


def _checked(samples: Array) -> Array:
    rows = np.asarray(samples, dtype=float)
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.ndim != 2 or len(rows) < FEWEST_ROWS or not np.isfinite(rows).all():
        raise SbiError(f"C2ST needs two tables of finite numbers, of {FEWEST_ROWS} rows or more.")
    return rows


def _thinned(rows: Array, size: int) -> Array:
    return rows[np.arange(size) * len(rows) // size]


def _whitened(rows: Array) -> Array:
    """Columns that are constant, or that others determine linearly, drop out."""
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    kept = variances > _FLAT * variances.max(initial=0)
    return (rows @ axes[:, kept] / np.sqrt(variances[kept])).astype(np.float32)


def _predict(rows: Array, labels: Array, new: Array) -> Array:
    from sklearn.exceptions import ConvergenceWarning  # a second to import
    from sklearn.neural_network import MLPClassifier

    width = int(np.clip(5 * rows.shape[1], 32, 128))
    classifier = MLPClassifier(
        (width, width),
        batch_size=min(200, len(rows) // 8),
        learning_rate_init=2e-3,
        early_stopping=True,
        max_iter=300,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return classifier.fit(rows, labels).predict(new)

"""Where a report's files go. It imports nothing heavy, for runs that write no report."""

from pathlib import Path

PAGE = "report.html"
_FIGURES = ("corner", "rounds", "convergence", "coverage", "fit", "exact", "simulations")
_FIGURES_OF_MAPS = ("map", "statistics")


def figures_folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}_figures")


def remove_figures(page: Path) -> None:
    """An earlier report's could be out of date, or show what a blind one hides."""
    for name in (*_FIGURES, *_FIGURES_OF_MAPS):
        (figures_folder(page) / f"{name}.pdf").unlink(missing_ok=True)

"""The table of variations, as plain text and as LaTeX."""

from collections.abc import Callable

from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from sbi_sampler.combine.variations.shifts import Variations
from sbi_sampler.core.errors import SbiError
from sbi_sampler.report.labels import latex_labels, short_names
from sbi_sampler.report.quoted import Quote, quote

# In LaTeX's default fonts, | would print as a dash, and -- or !` would be joined into one sign.
_LITERAL = {"|": r"\textbar{}", "-": "{-}", "`": r"\`{}", '"': r"\texttt{\char34}"}
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[
        UnicodeToLatexConversionRule(RULE_DICT, {ord(key): text for key, text in _LITERAL.items()}),
        "defaults",
    ],
    unknown_char_policy="fail",
)


def text_table(table: Variations) -> str:
    header = ["", *_header(table, short_names(table.names), "shift", "width")]
    labels = [row.label + " (not trusted)" * (not row.is_trusted) for row in table.rows]
    cells = _cells(table, _plain, "{}", "-")
    rows = [header, *([label, *row] for label, row in zip(labels, cells, strict=True))]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "  ".join([label.ljust(first), *map(str.rjust, row, widths, strict=True)]).rstrip()
        for label, *row in rows
    ]
    measured = "Blind: shifts and widths" if table.is_blind else "Shifts"
    return "\n".join([*lines, f"{measured} are in standard deviations of {table.rows[0].label}."])


def latex_table(table: Variations) -> str:
    """A `tabular` that needs no package."""
    names = [f"${label}$" for label in latex_labels(table.names)]
    header = _header(table, names, r"shift$/\sigma$", r"width$/\sigma$")
    rows = []
    for row, cells in zip(table.rows, _cells(table, lambda q: q.latex, "${}$", "--"), strict=True):
        # The braces keep a first [ or * from being read as part of the line break before it.
        label = "{" + _as_text(row.label) + " (not trusted)" * (not row.is_trusted) + "}"
        rows.append(" & ".join([label, *cells]) + r" \\")
    top = [rf"\begin{{tabular}}{{l{'cr' * len(names)}}}", r"\hline"]
    top += [" & ".join(["Analysis", *header]) + r" \\", r"\hline"]
    return "\n".join([*top, rows[0], r"\hline", *rows[1:], r"\hline", r"\end{tabular}", ""])


def _header(table: Variations, names: list[str], shift: str, width: str) -> list[str]:
    return [cell for name in names for cell in (name + f" {width}" * table.is_blind, shift)]


def _cells(
    table: Variations, quoted: Callable[[Quote], str], number: str, missing: str
) -> list[list[str]]:
    """For each row, every parameter's constraint and shift."""
    rows = []
    for row in table.rows:
        cells = []
        for name in table.names:
            if (found := row.constraints.get(name)) is None:
                cells += [missing, missing]
                continue
            value = quoted(quote(found.width, found.mean, found.width))
            cells.append(number.format(f"{found.width:.2f}") if table.is_blind else value)
            cells.append("" if row is table.rows[0] else number.format(f"{found.shift:+z.2f}"))
        rows.append(cells)
    return rows


def _plain(quoted: Quote) -> str:
    text = f"{quoted.value} +/- {quoted.plus}"
    return f"({text})e{quoted.exponent}" if quoted.exponent else text


def _as_text(label: str) -> str:
    try:
        return str(_ENCODER.unicode_to_latex(label))
    except ValueError:
        raise SbiError(
            f"The label {label} has a character that LaTeX lacks. Give another with --labels."
        ) from None

"""Renders `report.html`, a self-contained page without scripts or network requests."""

from base64 import b64encode
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader

from gridschool.reports.comparison import Comparison
from gridschool.reports.figures import RenderedFigure
from gridschool.reports.statistics import RESAMPLE_COUNT
from gridschool.reports.tables import build_tables, format_conditions, format_significance, format_summary


def render_page(comparison: Comparison, figures: Sequence[RenderedFigure]) -> bytes:
    """Render the text and tables of `comparison`, with `figures` embedded as SVG."""
    template = Environment(loader=PackageLoader("gridschool.reports", "."), autoescape=True).get_template("page.html")
    return template.render(
        summary=format_summary(comparison),
        significance=format_significance(comparison),
        conditions=format_conditions(comparison),
        tables=build_tables(comparison),
        figures=[(figure.title, figure.caption, b64encode(figure.svg).decode()) for figure in figures],
        resample_count=RESAMPLE_COUNT,
    ).encode()

"""An explanation as a matplotlib figure."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .panels import Panel, of_examples, side_by_side, unfamiliar_groups

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

    from .explanation import Explanation

_FIGURE_WIDTH = 10  # Lengths are in inches.
_ROW_HEIGHT = 2.3
_ROW_HEIGHT_WITH_ATTENTION = 2.8
_MAX_DRAWN_GROUPS = 3
# These are what fits across the figure.
_FEWEST_COLUMNS, _N_COLUMNS = 6, 8
_MAX_LINE_LENGTH = 110
_MAX_NAME_LENGTH = 18


def overview(explanation: Explanation) -> Figure:
    """Return a figure with the findings in words, and the groups of new images or the means and the worst."""
    from matplotlib import pyplot

    groups = [group for group in unfamiliar_groups(explanation) if group.panels][:_MAX_DRAWN_GROUPS]
    rows: list[Callable[[SubFigure], None]]
    if explanation.shows_new_content and groups:
        rows = [partial(_draw_row, title=group.title, panels=group.panels) for group in groups]
    else:
        rows = []
        if means := side_by_side(explanation):
            rows.append(partial(_draw_means, panels=means))
        if worst := of_examples(explanation, explanation.worst):
            rows.append(partial(_draw_row, title="The strangest images", panels=worst))

    row_height = _ROW_HEIGHT_WITH_ATTENTION if explanation.has_attention else _ROW_HEIGHT
    figure = pyplot.figure(
        figsize=(_FIGURE_WIDTH, 1 + row_height * len(rows)), layout="constrained"
    )
    figure.suptitle(_heading(explanation), fontsize=11, parse_math=False)
    for draw, row in zip(rows, figure.subfigures(max(len(rows), 1), 1, squeeze=False)[:, 0]):
        draw(row)
    for axis in figure.axes:
        axis.axis("off")
    return figure


def _heading(explanation: Explanation) -> str:
    findings = {
        "Cause": explanation.cause,
        "Changed": explanation.focus,
        "Effect": explanation.effect,
    }
    lines = [
        explanation.verdict,
        *(f"{label}: {words}" for label, words in findings.items() if words),
        explanation.harm,
    ]
    return "\n".join(textwrap.fill(line, _MAX_LINE_LENGTH) for line in lines)


def _draw_means(figure: SubFigure, panels: list[Panel]) -> None:
    pictures = {panel.title: panel.picture for panel in panels}
    for panel in panels:
        if panel.attention is not None:
            pictures[f"{panel.title}: attention"] = panel.attention
    (axes,) = figure.subplots(1, len(pictures), squeeze=False)
    for axis, (title, picture) in zip(axes, pictures.items()):
        axis.imshow(picture)
        axis.set_title(title, fontsize=10)


def _draw_row(figure: SubFigure, title: str, panels: list[Panel]) -> None:
    has_attention = panels[0].attention is not None
    if has_attention:
        title += ", and their attention"
    figure.suptitle(title, fontsize=10)
    n_rows = 2 if has_attention else 1
    n_columns = int(np.clip(len(panels), _FEWEST_COLUMNS, _N_COLUMNS))
    columns = figure.subplots(n_rows, n_columns, squeeze=False).T
    for axes, panel in zip(columns, panels):
        axes[0].set_title(_short_ascii(panel.title), fontsize=8, parse_math=False)
        axes[0].imshow(panel.picture)
        if has_attention:
            axes[1].imshow(panel.attention)


def _short_ascii(name: str) -> str:
    """Return the end of a file's name, with escapes for the characters that a font may lack."""
    escaped = ascii(name)[1:-1]
    if len(escaped) <= _MAX_NAME_LENGTH:
        return escaped
    ellipsis = "..."
    return ellipsis + escaped[len(ellipsis) - _MAX_NAME_LENGTH :]

"""An explanation's pictures, as panels for the report and as a matplotlib figure."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .pictures import enlarged, with_attention, with_outline

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

    from .explanation import Explanation

# The pixels on the longer side of a mean image, and of one of the strangest images.
_MEAN_SIDE = 448
_EXAMPLE_SIDE = 192
_BLANK_GREY = 0.85  # It stands in for a mean image that is unknown or unwanted.

# These are what fits across a figure of that width, in inches.
_FIGURE_WIDTH = 10
_N_COLUMNS = 8
_MAX_LINE_LENGTH = 110
_MAX_NAME_LENGTH = 18


class Panel(NamedTuple):
    """A titled picture, and the same under its attention map if there is one, as RGB bytes."""

    title: str
    picture: np.ndarray
    attention: np.ndarray | None


def side_by_side(explanation: Explanation, images: bool = True) -> list[Panel]:
    """Return the panels of the reference's mean image and of the batch's, with any place outlined.

    Where a mean is unknown, or `images` is False, plain grey takes its place.
    """
    place = explanation.where
    blank = np.full((*place.region.shape, 1), _BLANK_GREY)
    means = explanation.means if images else (None, None)
    pictures = [enlarged(blank if mean is None else mean, _MEAN_SIDE) for mean in means]
    before, after = _panels(explanation, ["Normal", "Now"], pictures, [place.before, place.after])
    if explanation.is_marked:
        after = after._replace(picture=with_outline(after.picture, place.region))
    return [before, after]


def strangest(explanation: Explanation) -> list[Panel]:
    """Return a panel for each of the strangest images whose pixels were at hand."""
    names, pictures, maps = [], [], []
    for example in explanation.worst:
        if example.image is not None:
            names.append(example.name)
            pictures.append(enlarged(example.image, _EXAMPLE_SIDE))
            maps.append(example.attention)
    return _panels(explanation, names, pictures, maps)


def overview(explanation: Explanation) -> Figure:
    """Return a figure with the findings in words, the mean images, and the strangest images."""
    from matplotlib import pyplot

    height = 6.6 if explanation.has_attention else 5.6
    figure = pyplot.figure(figsize=(_FIGURE_WIDTH, height), layout="constrained")
    figure.suptitle(_heading(explanation), fontsize=11, parse_math=False)
    top, bottom = figure.subfigures(2, 1, squeeze=False)[:, 0]
    _draw_means(top, side_by_side(explanation))
    _draw_strangest(bottom, strangest(explanation), explanation.has_attention)
    for axis in figure.axes:
        axis.axis("off")
    return figure


def _panels(
    explanation: Explanation,
    titles: Sequence[str],
    pictures: Sequence[np.ndarray],
    maps: Sequence[np.ndarray | None],
) -> list[Panel]:
    extent = explanation._map_extent
    known_maps = [attention for attention in maps if attention is not None]
    if extent is None or not known_maps:
        return [Panel(title, picture, None) for title, picture in zip(titles, pictures)]
    return list(map(Panel, titles, pictures, with_attention(pictures, known_maps, extent)))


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
    for axis, (title, picture) in zip(figure.subplots(1, len(pictures)), pictures.items()):
        axis.imshow(picture)
        axis.set_title(title, fontsize=10)


def _draw_strangest(figure: SubFigure, panels: list[Panel], has_attention: bool) -> None:
    title = "The strangest images"
    if has_attention:
        title += ", and their attention"
    figure.suptitle(title, fontsize=10)
    n_rows = 2 if has_attention else 1
    columns = figure.subplots(n_rows, _N_COLUMNS, squeeze=False).T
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

"""An explanation's pictures, as panels for the report and as a matplotlib figure."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .pictures import enlarged, with_attention, with_outline, with_ring

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

    from .explanation import Example, Explanation

# The pixels on the longer side of a mean image, and of one of the strangest images.
_MEAN_SIDE = 448
_EXAMPLE_SIDE = 192
_BLANK_GREY = 0.85  # This grey stands in for a mean image that is unknown.

# These are what fits across a figure of that width, in inches.
_FIGURE_WIDTH = 10
_FEWEST_COLUMNS, _N_COLUMNS = 6, 8
_MAX_LINE_LENGTH = 110
_MAX_NAME_LENGTH = 18
_ROW_HEIGHTS = {False: 2.3, True: 2.8}  # In inches, by whether the attention is shown too.
_MAX_DRAWN_GROUPS = 3


class Panel(NamedTuple):
    """A titled picture, and the same under its attention map if there is one, as RGB bytes."""

    title: str
    picture: np.ndarray
    attention: np.ndarray | None


class Group(NamedTuple):
    """A cluster of unfamiliar images: its title, and a few of its images' names and panels."""

    title: str
    names: list[str]
    panels: list[Panel]


def side_by_side(explanation: Explanation) -> list[Panel]:
    """Return the panels of the reference's mean image and of the batch's, with any place outlined.

    A mean that is unknown is left out. But if there is a place to outline, the batch's panel stays.
    """
    before, after = mean_panels(explanation)
    means = explanation.means
    if explanation.is_marked:
        after = after._replace(picture=with_outline(after.picture, explanation.where.region))
    is_shown = [means[0] is not None, means[1] is not None or explanation.is_marked]
    return [panel for panel, shown in zip([before, after], is_shown) if shown]


def of_examples(explanation: Explanation, examples: Sequence[Example]) -> list[Panel]:
    """Return a panel for each of some images whose pixels were at hand, with any strange place ringed."""
    names, pictures, maps, places = [], [], [], []
    for example in examples:
        if example.image is not None:
            names.append(example.name)
            pictures.append(enlarged(example.image, _EXAMPLE_SIDE))
            maps.append(example.attention)
            places.append(example.place)
    return [
        panel._replace(picture=with_ring(panel.picture, place)) if place else panel
        for panel, place in zip(_panels(explanation, names, pictures, maps), places)
    ]


def unfamiliar_groups(explanation: Explanation) -> list[Group]:
    """Return the clusters that are to be shown, the largest first."""
    groups: list[Group] = []
    for cluster, examples in zip(explanation.clusters, explanation._shown_groups):
        size = len(cluster.indices)
        title = f"Group {len(groups) + 1}: {size:,} {'image' if size == 1 else 'images'}"
        share = f"{size / explanation.n_images:.0%} of the batch"
        names = [example.name for example in examples]
        groups.append(Group(f"{title}, {share}", names, of_examples(explanation, examples)))
    return groups


def overview(explanation: Explanation) -> Figure:
    """Return a figure with the findings in words, and the groups of new images or the means and the worst."""
    from matplotlib import pyplot

    groups = [group for group in unfamiliar_groups(explanation) if group.panels][:_MAX_DRAWN_GROUPS]
    rows: list[Callable[[SubFigure], None]]
    if explanation.shows_new_content and groups:
        rows = [partial(_draw_row, title=group.title, panels=group.panels) for group in groups]
    else:
        worst = of_examples(explanation, explanation.worst)
        rows = [partial(_draw_row, title="The strangest images", panels=worst)] if worst else []
        if means := side_by_side(explanation):
            rows.insert(0, partial(_draw_means, panels=means))

    row_height = _ROW_HEIGHTS[explanation.has_attention]
    figure = pyplot.figure(
        figsize=(_FIGURE_WIDTH, 1 + row_height * len(rows)), layout="constrained"
    )
    figure.suptitle(_heading(explanation), fontsize=11, parse_math=False)
    for draw, row in zip(rows, figure.subfigures(max(len(rows), 1), 1, squeeze=False)[:, 0]):
        draw(row)
    for axis in figure.axes:
        axis.axis("off")
    return figure


def mean_panels(explanation: Explanation) -> list[Panel]:
    """Return two panels, with the mean image and attention of the reference and of the batch.

    Where a mean image is unknown, the other one stands in for it, or else plain grey.
    """
    place = explanation.where
    known = [mean for mean in explanation.means if mean is not None]
    stand_in = known[0] if known else np.full((*place.region.shape, 1), _BLANK_GREY)
    means = [stand_in if mean is None else mean for mean in explanation.means]
    pictures = [enlarged(mean, _MEAN_SIDE) for mean in means]
    return _panels(explanation, ["Normal", "Now"], pictures, [place.before, place.after])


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

"""An explanation's pictures as titled panels, which the report and the figure both lay out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .pictures import enlarged, with_attention, with_outline, with_ring

if TYPE_CHECKING:
    from .explanation import Example, Explanation

# The pixels on the longer side of a mean image, and of one of the strangest images.
_MEAN_SIDE = 448
_EXAMPLE_SIDE = 192
_BLANK_GREY = 0.85  # This grey stands in for a mean image that is unknown.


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
    reference_mean, batch_mean = explanation.means
    panels = [] if reference_mean is None else [before]
    if explanation.is_marked:
        panels.append(after._replace(picture=with_outline(after.picture, explanation.where.region)))
    elif batch_mean is not None:
        panels.append(after)
    return panels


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
        title = f"Group {len(groups) + 1}: {describe_count(size)}"
        share = f"{size / explanation.n_images:.0%} of the batch"
        names = [example.name for example in examples]
        groups.append(Group(f"{title}, {share}", names, of_examples(explanation, examples)))
    return groups


def describe_count(n_images: int) -> str:
    """Return a number of images in words, such as "1 image" or "1,200 images"."""
    return "1 image" if n_images == 1 else f"{n_images:,} images"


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

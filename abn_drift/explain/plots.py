"""The explanation's pictures."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from .findings import Example, Findings
from .place import Place


def draw_maps(figure: Any, place: Place) -> None:
    """Mean attention before and after, and their difference with the changed part marked."""
    axes = figure.subplots(1, 3, subplot_kw={"xticks": [], "yticks": []})
    both = np.stack([place.before, place.after])
    titles = (
        f"Reference\n{place.area_before:.0%} attended",
        f"This batch\n{place.area_after:.0%} attended",
    )
    for axis, values, title in zip(axes, both, titles):
        shown = axis.imshow(values, cmap="viridis", vmin=both.min(), vmax=both.max())
        axis.set_title(title, fontsize=10)
    figure.colorbar(shown, ax=axes[1], shrink=0.8)
    reach = max(float(np.abs(place.difference).max()), 0.25 * float(np.ptp(both)), 1e-3)
    figure.colorbar(
        axes[2].imshow(place.difference, cmap="RdBu_r", vmin=-reach, vmax=reach),
        ax=axes[2],
        shrink=0.8,
    )
    axes[2].set_title(
        f"Difference\n{'changed part marked' if place.marked.any() else 'no part stands out'}",
        fontsize=10,
    )
    axes[2].scatter(
        *np.nonzero(place.marked)[::-1], s=14, c="black", edgecolors="white", linewidths=0.6
    )


def as_rgb(image: np.ndarray) -> np.ndarray:
    return image[..., :3] if image.shape[2] >= 3 else image[..., :1].repeat(3, 2)


def attention_colours(examples: list[Example]) -> list[np.ndarray]:
    """The examples' maps in colour, on one scale."""
    maps = np.stack([example.attention for example in examples])
    low, high = np.quantile(maps, [0.005, 0.995])
    return list(colormaps["viridis"]((maps - low) / max(high - low, 1e-6))[..., :3])


def overview(explanation: Findings) -> Figure:
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(10, 7.2), layout="constrained")
    lines = [
        explanation.verdict,
        *([f"Cause: {explanation.cause}"] if explanation.cause else []),
        explanation.harm,
    ]
    figure.suptitle(
        "\n".join(textwrap.fill(line, 110) for line in lines), fontsize=11, parse_math=False
    )
    top, bottom = figure.subfigures(2, 1, squeeze=False)[:, 0]
    draw_maps(top, explanation.where)
    examples = explanation.worst[:8]
    axes = bottom.subplots(2, 8)
    bottom.suptitle("The strangest images, and their attention", fontsize=10)
    for axis in axes.flat:
        axis.axis("off")
    for (upper, lower), example, attention in zip(axes.T, examples, attention_colours(examples)):
        name = ascii(example.name)[1:-1]
        upper.set_title(
            name if len(name) <= 18 else f"...{name[-15:]}", fontsize=8, parse_math=False
        )
        if example.image is not None:
            upper.imshow(as_rgb(example.image))
        lower.imshow(attention)
    return figure

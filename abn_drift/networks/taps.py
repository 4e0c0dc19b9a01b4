"""Chooses the layers of a user's model to read, from the shapes of their outputs.

Throughout, a `Shape` is that of one image's output, and `size` is the input's height and width.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .traces import LayerOutput, Trace, Traces

Shape = tuple[int, ...]
Size = tuple[int, int]

# Only this many channels of each early layer are read, which bounds the signals of a wide model.
EARLY_CHANNELS = 48
# Where the early layers lie, as shares of the model's depth.
_EARLY_DEPTHS = (0, 0.15, 0.35)
# A layer with no more channels than an image has may only be preprocessing.
_MAX_IMAGE_CHANNELS = 4
# A coarser grid than this says little about where in the frame something lies.
_MIN_FEATURE_SIDE = 4
# The bounds on a map's aspect ratio, over the image's. Padding and cropping change it a little.
_MIN_STRETCH, _MAX_STRETCH = 0.6, 1.6

# Relative differences in a layer's magnitude. Within the first, the layer ignores its input. Within
# the second, one image's results in two batches differ only by rounding.
_CONSTANT_TOLERANCE = 1e-6
_ROUNDING_TOLERANCE = 1e-4

# Class, distillation and register tokens come before the patches. Any more than this are queries.
_MAX_LEADING_TOKENS = 16
# The usual numbers of them: none; a class token; a distillation token too; or four registers too.
_USUAL_LEADING_TOKENS = (0, 1, 2, 5)
# YOLOS has a class token, then the patches, and then this many queries.
_YOLOS_QUERIES = 100
# A hierarchical transformer merges patches, which shrinks an earlier grid by one of these factors.
_MERGE_FACTORS = (2, 4, 8, 16)


class Tap(NamedTuple):
    """A layer whose output can be laid over the frame: a feature map, or tokens that form a grid.

    Saves hold these fields in this order.

    Attributes
    ----------
    name : str
    shape : tuple of int
        It has three axes for a feature map, and is (tokens, channels) for tokens.
    height, width, channels : int
        Those of the grid.
    channels_first : bool
    trailing : int
        The number of tokens after the last patch.
    """

    name: str
    shape: Shape
    height: int
    width: int
    channels: int
    channels_first: bool
    trailing: int = 0

    def grid(self, x: Any, transpose: Callable[..., Any], reshape: Callable[..., Any]) -> Any:
        """Arrange the layer's output as (n, height, width, channels), with a framework's functions."""
        if len(self.shape) == 2:
            stop = self.shape[0] - self.trailing
            patches = x[:, stop - self.height * self.width : stop]
            return reshape(patches, (-1, self.height, self.width, self.channels))
        return transpose(x, (0, 2, 3, 1)) if self.channels_first else x


def readable(traces: Traces, queries: int) -> dict[str, Shape]:
    """Return the shape of each layer whose output has a row for each image, and depends on that image.

    That leaves out windows that are folded into the batch, a detector's regions, position codes and
    shuffled tokens. So are layers with as many tokens as the model has `queries`.
    """
    on_reference, on_noise, on_mixed = map(_per_image_layers, traces)
    shapes = {}
    for name, layer in on_reference.items():
        if not all(name in run and run[name].shape == layer.shape for run in (on_noise, on_mixed)):
            continue
        if math.isclose(on_noise[name].magnitude, layer.magnitude, rel_tol=_CONSTANT_TOLERANCE):
            continue
        if len(layer.shape) == 2:
            keeps_order = math.isclose(
                on_mixed[name].magnitude, layer.magnitude, rel_tol=_ROUNDING_TOLERANCE
            )
            if layer.shape[0] == queries or not keeps_order:
                continue
        shapes[name] = layer.shape
    return shapes


def choose(
    shapes: dict[str, Shape], size: Size, channel_axis: int, layer: str | None, has_decoder: bool
) -> list[Tap]:
    """Choose up to three early layers, and the feature map.

    Parameters
    ----------
    shapes : dict
        The result of `readable`, in the order in which the layers run.
    size : (height, width)
    channel_axis : {1, 3}
        Where the framework usually has the channels.
    layer : str or None
        The user's choice of feature map. The default is the last layer with a grid of 4x4 or more.
    has_decoder : bool
        If True, the default is the layer with the most channels, since a decoder's last layers have a
        fine grid but few features.

    Returns
    -------
    taps : list of Tap
        The early layers and then the feature map. It is empty if no layer has a grid.
    """
    spatial = [tap for tap in _taps(shapes, size, channel_axis) if min(tap.height, tap.width) > 1]
    candidates = _feature_maps(spatial) if layer is None else _named(spatial, layer)
    if not candidates:
        return []
    widest = max(reversed(candidates), key=lambda tap: tap.channels)
    features = widest if has_decoder else candidates[-1]
    learnt = [tap for tap in spatial if tap.channels > _MAX_IMAGE_CHANNELS] or spatial
    positions = sorted({round(depth * (len(learnt) - 1)) for depth in _EARLY_DEPTHS})
    return [*(learnt[position] for position in positions), features]


def is_channels_first(shape: Shape, size: Size, channel_axis: int) -> bool:
    """Tell a feature map's layout by which two of its axes have the image's proportions.

    If both pairs have them, or neither has, the framework's usual `channel_axis` decides.
    """
    fits_first = _is_in_proportion(shape[1:], size)
    fits_last = _is_in_proportion(shape[:2], size)
    if fits_first == fits_last:
        return channel_axis == 1
    return fits_first


def may_be_frame(height: int, width: int, size: Size) -> bool:
    """Tell whether a grid has about the image's proportions, or is square, as some models make it."""
    stretch = height * size[1] / (width * size[0])
    return _MIN_STRETCH < stretch < _MAX_STRETCH or abs(height - width) <= 1


def _is_in_proportion(sides: Sequence[int], size: Size) -> bool:
    """Tell whether two sides have the image's proportions, to within one cell."""
    return abs(sides[0] * size[1] - sides[1] * size[0]) <= max(size)


def _per_image_layers(trace: Trace) -> dict[str, LayerOutput]:
    """Return the layers with a row for each image, with the batch's axis taken off their shapes.

    A layer that is called several times has the output, and the position, of its last call.
    """
    layers: dict[str, LayerOutput] = {}
    for layer in trace.layers:
        if layer.shape[:1] == (trace.n,):
            layers.pop(layer.name, None)
            layers[layer.name] = layer._replace(shape=layer.shape[1:])
    return layers


def _feature_maps(spatial: list[Tap]) -> list[Tap]:
    """Keep the layers with several channels, and of those the fine ones if there are any."""
    usable = [tap for tap in spatial if tap.channels > 1]
    return [tap for tap in usable if min(tap.height, tap.width) >= _MIN_FEATURE_SIDE] or usable


def _named(spatial: list[Tap], layer: str) -> list[Tap]:
    """Keep the layers of this name. One in a nested Keras model also goes by its own short name."""
    named = [tap for tap in spatial if layer in (tap.name, tap.name.rpartition("/")[2])]
    if not named:
        choices = ", ".join(f"{tap.name} {tap.shape}" for tap in spatial) or "it has none"
        raise ValueError(
            f"Expected a layer that gives a feature map or a grid of tokens, but {layer!r} is not one. "
            f"Leave layer= out, or pass another: {choices}."
        )
    return named


def _taps(shapes: dict[str, Shape], size: Size, channel_axis: int) -> Iterator[Tap]:
    """Yield a tap for each layer whose output forms a grid over the frame."""
    grids: list[Size] = []
    # Attention among tokens has three axes too. It is told from a feature map by their number.
    token_counts: set[int] = set()
    for name, shape in shapes.items():
        if len(shape) == 3 and min(shape) > 0:
            channels_first = is_channels_first(shape, size, channel_axis)
            if channels_first:
                channels, height, width = shape
            else:
                height, width, channels = shape
            has_token_axis = height in token_counts or width in token_counts
            is_attention = has_token_axis and (height, width) not in grids
            if not is_attention and may_be_frame(height, width, size):
                grids.append((height, width))
                token_counts.add(height * width)
                yield Tap(name, shape, height, width, channels, channels_first)
        elif len(shape) == 2:
            tokens, channels = shape
            layout = _on_earlier_grid(tokens, grids) if grids else _on_new_grid(tokens, size)
            if layout is not None:
                height, width, trailing = layout
                token_counts.add(tokens)
                yield Tap(name, shape, height, width, channels, False, trailing)


def _on_earlier_grid(tokens: int, grids: list[Size]) -> tuple[int, int, int] | None:
    """Lay tokens on the grid of an earlier feature map, or on the last such grid with patches merged.

    Return the grid's height and width and the number of trailing tokens, or None if no grid fits.
    """
    last_height, last_width = grids[-1]
    merged = [(math.ceil(last_height / k), math.ceil(last_width / k)) for k in _MERGE_FACTORS]
    fitting = []
    for grid in [*reversed(grids), *merged]:
        patches = math.prod(grid)
        leading = tokens - patches
        if 0 <= leading <= _MAX_LEADING_TOKENS and leading < patches / 2:
            fitting.append(grid)
    if fitting:
        height, width = max(fitting, key=math.prod)
        return height, width, 0
    if tokens == 1 + last_height * last_width + _YOLOS_QUERIES:
        return last_height, last_width, _YOLOS_QUERIES
    return None


def _on_new_grid(tokens: int, size: Size) -> tuple[int, int, int] | None:
    """Lay tokens on a grid with exactly the image's proportions. The result is as `_on_earlier_grid`'s."""
    for leading in _USUAL_LEADING_TOKENS:
        patches = max(tokens - leading, 1)
        height = max(round((patches * size[0] / size[1]) ** 0.5), 1)
        width, remainder = divmod(patches, height)
        if remainder == 0 and height * size[1] == width * size[0]:
            return height, width, 0
    return None

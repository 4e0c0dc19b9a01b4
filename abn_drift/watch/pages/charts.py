"""A feed's readings over time, each inside its usual band, as paths for SVG."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ...store.history import History, Reading
from .timeline import Axis

WIDTH, HEIGHT = 1000, 100  # The size of a chart, in the units of its paths.
_MOST_POINTS = 400  # So a year of daily readings has a point for each.
_MOST_CLASSES = 12  # Of the readings that belong to single classes, only the largest are drawn.
_MARGIN = 0.08  # The space above and below the values, as a share of their range.
_STEPS_OF_A_GAP = 2.5  # A line breaks where readings lie this many times further apart than usual.


class _Kind(NamedTuple):
    """The `title` of a kind of reading, which may hold a class's name, and the form of its numbers."""

    title: str
    number_format: str


# By the reading's name up to any slash, in the order of the page.
_KINDS = {
    "estimated_accuracy": _Kind("Estimated accuracy", "{:.0%}"),
    "confidence": _Kind("The model's confidence", "{:.0%}"),
    "share": _Kind("Share of “{}”", "{:.0%}"),
    "boxes": _Kind("“{}” in a picture", "{:.3g}"),
    "area": _Kind("Area of “{}”", "{:.1%}"),
    "output": _Kind("Output “{}”", "{:.4g}"),
    "unfamiliar_share": _Kind("Unfamiliar pictures", "{:.0%}"),
    "view_match": _Kind("Match with the learnt view", "{:.0%}"),
    "changed_area": _Kind("Changed area", "{:.1%}"),
    "shift_x": _Kind("Moved right", "{:.1f} px"),
    "shift_y": _Kind("Moved down", "{:.1f} px"),
    "brightness": _Kind("Brightness", "{:.3g}"),
    "contrast": _Kind("Contrast", "{:.3g}"),
    "sharpness": _Kind("Sharpness", "{:.3g}"),
    "noise": _Kind("Noise", "{:.3g}"),
    "colour_cast": _Kind("Colour cast", "{:.3g}"),
}


@dataclass(frozen=True)
class Chart:
    """One reading over time.

    Attributes
    ----------
    title : str
    latest, usual : str
        Its last value, and the usual range then.
    departure : "above", "below" or None
        Where that value lies, if it is outside the range by enough to show in the numbers.
    top, bottom : str
        The highest and the lowest value that is drawn.
    band, line, outliers : str
        The paths of the usual range, of the values, and of those that lie outside the range.
    """

    title: str
    latest: str
    usual: str
    departure: str | None
    top: str
    bottom: str
    band: str
    line: str
    outliers: str


class Charts(NamedTuple):
    """The charts that are `shown`, and how many more readings, of rarer classes, there are."""

    shown: list[Chart]
    n_left_out: int


def charts(history: History, feed: int, axis: Axis) -> Charts:
    """Return the charts of a feed's readings. Where they are too many to draw, each point is a mean."""
    series = defaultdict(list)
    step = (axis.last - axis.first) / _MOST_POINTS
    for reading in history.readings.averaged(feed, axis.first, step):
        series[reading.name].append(reading)
    latest = {reading.name: reading for reading in history.readings.latest(feed)}
    of_classes = [name for name in series if "/" in name]
    of_classes.sort(key=lambda name: -max(abs(each.value) for each in series[name]))
    names = [name for name in series if name not in of_classes[_MOST_CLASSES:]]
    names.sort(key=lambda name: (list(_KINDS).index(name.partition("/")[0]), name))
    shown = [_chart(series[name], latest.get(name, series[name][-1]), axis) for name in names]
    return Charts(shown, len(series) - len(names))


def _chart(readings: list[Reading], latest: Reading, axis: Axis) -> Chart:
    kind_name, _, class_name = latest.name.partition("/")
    kind = _KINDS[kind_name]
    number = kind.number_format.format
    values = [value for each in readings for value in (each.value, each.low, each.high)]
    bottom, top = min(values), max(values)
    margin = _MARGIN * (top - bottom) or 1

    def point(time: float, value: float) -> str:
        height = (value - bottom + margin) / (top - bottom + 2 * margin)
        return f"{WIDTH * axis.share(time):.0f},{HEIGHT * (1 - height):.1f}"

    band = line = ""
    for segment in _segments(readings):
        lows = [point(each.time, each.low) for each in segment]
        highs = [point(each.time, each.high) for each in reversed(segment)]
        band += f"M{' '.join(lows + highs)}Z"
        line += f"M{' '.join(point(each.time, each.value) for each in segment)}h0"
    is_at_edge = number(latest.value) in (number(latest.low), number(latest.high))
    return Chart(
        title=kind.title.format(class_name),
        latest=number(latest.value),
        usual=f"{number(latest.low)} to {number(latest.high)}",
        departure=None if is_at_edge else _departure(latest),
        top=number(top),
        bottom=number(bottom),
        band=band,
        line=line,
        outliers="".join(f"M{point(x.time, x.value)}h0" for x in readings if _departure(x)),
    )


def _departure(reading: Reading) -> str | None:
    if reading.value > reading.high:
        return "above"
    return "below" if reading.value < reading.low else None


def _segments(readings: list[Reading]) -> list[list[Reading]]:
    """Split readings where some are missing, so that no line is drawn through a time without any."""
    steps = [later.time - earlier.time for earlier, later in pairwise(readings)]
    longest = _STEPS_OF_A_GAP * median(steps or [0])
    segments = [[readings[0]]]
    for step, reading in zip(steps, readings[1:]):
        if step > longest:
            segments.append([])
        segments[-1].append(reading)
    return segments

"""The explanation as one HTML page, which leads with what to do."""

from __future__ import annotations

import base64
import html
import io
from datetime import datetime, time
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from ..networks.heads import CLASSIFICATION, DETECTION, MULTILABEL, REGRESSION, SEGMENTATION
from ..simulate.base import Advice
from ..simulate.kinds import KINDS, UNSURE
from .panels import describe_count, mean_panels, of_examples, side_by_side, unfamiliar_groups

if TYPE_CHECKING:
    from .explanation import Explanation


class _AnswerTable(NamedTuple):
    """How the table of a model's answers is headed, and how its numbers are written."""

    heading: str
    number_format: str


_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
_MAX_CLASSES = 12  # The table of answers lists only the most changed, to keep the page short.
_ANSWER_TABLES = {
    CLASSIFICATION: _AnswerTable("Class", "{:.1%}"),
    MULTILABEL: _AnswerTable("Images with the label", "{:.1%}"),
    DETECTION: _AnswerTable("Boxes in an image", "{:.2f}"),
    SEGMENTATION: _AnswerTable("Share of the frame", "{:.1%}"),
    REGRESSION: _AnswerTable("Mean output", "{:.4g}"),
}
_STATUS_LABELS = {
    "normal": "Normal",
    "changed": "Changed",
    "fault": "Camera or pipeline fault",
    "unknown": "Not tested",
}


def render(explanation: Explanation, images: bool) -> str:
    """Return the HTML of the page.

    Without `images` it holds no picture at all. An attention map or an outline would show the shapes in
    a small batch, or in a fixed camera's view.
    """
    action, detail = advice(explanation)
    has_map = images and explanation.has_attention
    grouped = chain(*explanation._shown_groups)
    answers = explanation.outputs or explanation.class_shares
    return _TEMPLATES.get_template("report.html").render(
        explanation=explanation,
        action=action,
        detail=detail,
        status_label=_STATUS_LABELS[explanation.status],
        colour=colour_of(explanation),
        time_span=describe_time_span(explanation.start, explanation.end),
        image_count=describe_count(explanation.n_images),
        images=images,
        panels=side_by_side(explanation) if images else [],
        has_batch_mean=explanation.means[1] is not None,
        has_map=has_map,
        attention=mean_panels(explanation) if has_map else [],
        groups=unfamiliar_groups(explanation),
        has_rings=any(each.place and each.image is not None for each in grouped),
        strangest=of_examples(explanation, explanation.worst) if images else [],
        predicted={example.name: example.predicted for example in explanation.worst},
        classes=list(answers.items())[:_MAX_CLASSES],
        n_classes=len(answers),
        table=_ANSWER_TABLES.get(explanation.task, _ANSWER_TABLES[CLASSIFICATION]),
        data_url=_data_url,
    )


def render_framed(explanation: Explanation) -> str:
    """Return the page in an inline frame, which keeps its styles out of a notebook's."""
    page = html.escape(render(explanation, images=True))
    return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:900px;border:0"></iframe>'


def advice(explanation: Explanation) -> Advice:
    """Return what to do. It is the advice of the cause's kind, unless the status or the harm says more."""
    status = explanation.status
    if status == "unknown":
        return Advice("Send more images", "These could not be tested, so nothing is known of them.")
    if explanation.harm_level == "harmful" and status != "fault":
        return Advice("Check the model's results", "It is probably wrong more often than usual.")
    if status == "normal":
        return Advice("Nothing to do", "The images are within what the reference itself does.")
    if not explanation.is_drift:
        return Advice(
            "No alarm, as you set it", "The images differ, but by less than min_distance."
        )
    if status == "fault" and explanation.cause_kind == UNSURE:
        return Advice(
            "Check the camera and its pipeline", "The images are faulty, but the cause is unclear."
        )
    return KINDS[explanation.cause_kind or UNSURE].advice


def colour_of(explanation: Explanation) -> str:
    """Return the colour of the page's header, which says how urgent the finding is."""
    if explanation.status == "unknown":
        return "grey"
    if explanation.harm_level == "harmful":
        return "red"
    if explanation.status == "normal":
        return "green"
    is_harmless = explanation.harm_level == "harmless"
    if explanation.status == "changed":
        return "blue" if is_harmless else "amber"
    return "amber" if is_harmless else "red"


def describe_time_span(start: str | None, end: str | None) -> str | None:
    """Write two times in ISO 8601 as a span, such as "17 May 2024, 09:30 to 10:09".

    If both are at midnight, they are taken to be dates. The result is None if either is unknown.
    """
    if start is None or end is None:
        return None
    first, last = datetime.fromisoformat(start), datetime.fromisoformat(end)
    are_dates = first.time() == last.time() == time.min

    def in_full(moment: datetime) -> str:
        day = f"{moment.day} {moment:%b %Y}"
        return day if are_dates else f"{day}, {moment:%H:%M}"

    if in_full(first) == in_full(last):
        return in_full(first)
    if first.date() == last.date():
        return f"{in_full(first)} to {last:%H:%M}"
    return f"{in_full(first)} to {in_full(last)}"


def _data_url(picture: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()

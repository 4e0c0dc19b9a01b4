"""Puts an incident that a session has opened into words, and marks where its change lies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import ndimage

from ..diagnosis.result import Diagnosis
from ..explain.cause import describe_change
from ..explain.change import describe_move_of
from ..explain.explainer import explain_comparison
from ..explain.explanation import Explanation
from ..explain.place import describe_region
from ..explain.report import advice
from ..images.spec import ImageSpec
from ..online.session import Opened, Session
from ..reference.detector import Detector
from ..signals.encoder import Encoder
from ..simulate.base import Change
from ..simulate.kinds import GEOMETRY, KINDS, UNSURE
from ..store.history import Box, IncidentDescription
from ..table import Table
from ..view.model import CHANGED_CELLS
from .encoders import PixelEncoder
from .marks import Group, Marks

# These keep an incident's page easy to take in: the most boxes on a picture, and examples of a cluster.
_MAX_BOXES = 3
_MAX_EXAMPLES = 6


@dataclass(frozen=True)
class _SeenChange:
    """The fields of a `Change` that a `TamperCheck` measures. The faults that it finds quote no others."""

    move: str | None
    place: str | None


def describe(
    event: Opened, session: Session, encoder: Encoder | PixelEncoder
) -> IncidentDescription:
    """Return the description of an incident, from an explanation of its frames.

    The cause is what is new, so it is found against the state that came before, which may hold an earlier
    fault. The harm is that of all faults together, and is found against what was learnt.
    """
    diagnosis, references, comparison = event.finding
    latest = overall = None
    if session.references is not None and isinstance(encoder, Encoder):
        detector = Detector(encoder, session.references, session.settings)
        if references and comparison:
            latest = explain_comparison(detector, references, comparison)
        if event.overall:
            overall = explain_comparison(detector, session.references, event.overall)

    kind, cause = diagnosis.kind, None
    if latest is not None and latest.cause_kind is not None:
        kind, cause = latest.cause_kind, latest.cause
    return IncidentDescription(
        status=event.incident.status,
        cause_kind=kind,
        cause=cause or _describe_obvious_fault(diagnosis, encoder.spec),
        action=(advice(latest) if latest else KINDS[kind].advice).action,
        harm=_describe_harm(latest, overall),
        harm_level=overall.harm_level if overall else "unclear",
        marks=_marks(event, latest, encoder.spec).to_json(),
    )


def describe_kind(event: Opened) -> IncidentDescription:
    """Describe an incident by its kind alone, without a look at its frames."""
    kind = event.incident.kind
    return IncidentDescription(
        status=event.incident.status,
        cause_kind=kind,
        cause=kind,
        action=KINDS[kind].advice.action,
        harm="",
        harm_level="unclear",
    )


def _describe_obvious_fault(diagnosis: Diagnosis, spec: ImageSpec) -> str:
    """Return the cause of a fault that was found with no test, and so has no explanation."""
    place = None if diagnosis.hidden is None else describe_region(diagnosis.hidden)
    change = _SeenChange(describe_move_of(diagnosis, spec), place)
    return describe_change(diagnosis.kind, cast(Change, change), diagnosis.is_blank)


def _describe_harm(latest: Explanation | None, overall: Explanation | None) -> str:
    """Return sentences on what the `latest` change did, and on the `overall` effect on the model."""
    sentences = []
    if latest and latest.focus:
        sentences.append(f"Changed: {latest.focus}.")
    if overall and overall.effect:
        sentences.append(f"Effect: {overall.effect}.")
    if overall and overall.has_answers:
        sentences.append(overall.harm)
    return " ".join(sentences)


def _marks(event: Opened, explanation: Explanation | None, spec: ImageSpec) -> Marks:
    """Return what shows an incident best: clusters of new content, the move, or the changed region."""
    diagnosis, _, comparison = event.finding
    if explanation is not None and explanation.shows_new_content:
        assert comparison is not None
        digests = comparison.scaled["digest"]
        groups = [
            Group(len(each.indices), digests[each.indices[:_MAX_EXAMPLES]].tolist())
            for each in explanation.clusters
        ]
        return Marks(groups=groups)
    if diagnosis.kind == GEOMETRY and diagnosis.move is not None:
        down, right = np.divide(diagnosis.move, spec.size).tolist()
        return Marks(move=(down, right))
    region = diagnosis.hidden
    if explanation is not None and explanation.is_marked:
        region = explanation.where.region
    elif diagnosis.kind == UNSURE and comparison is not None:
        region = _steadily_changed(comparison.scaled, event.start)
    return Marks() if region is None else Marks(boxes=_boxes_around(region))


def _steadily_changed(scaled: Table, since: float) -> np.ndarray | None:
    """Return a mask of the cells of a fixed view that have changed in most frames from the time `since` on.

    It is None if there are no such frames, or if half of the cells or more have changed.
    """
    if CHANGED_CELLS not in scaled or scaled["time"].max() < since:
        return None
    region = scaled[CHANGED_CELLS][scaled["time"] >= since].mean(0) > 0.5
    return region if region.mean() < 0.5 else None


def _boxes_around(region: np.ndarray) -> list[Box]:
    """Return the boxes around the largest connected parts of a boolean mask of the frame."""
    height, width = region.shape
    parts = ndimage.find_objects(ndimage.label(region)[0])
    parts.sort(key=lambda part: -region[part].sum())
    return [
        (columns.start / width, rows.start / height, columns.stop / width, rows.stop / height)
        for rows, columns in parts[:_MAX_BOXES]
    ]

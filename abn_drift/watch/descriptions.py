"""Putting an incident that a monitor has opened into words."""

from __future__ import annotations

from ..explain.explainer import explain_comparison
from ..explain.report import advice
from ..online.incidents import Opened
from ..online.monitor import Monitor
from ..reference.detector import Detector
from ..signals.encoder import Encoder
from ..store.history import IncidentDescription


def describe(event: Opened, monitor: Monitor, encoder: Encoder) -> IncidentDescription:
    """Explain an incident's frames.

    The cause is what is new, so it is found against the reference set that raised the alarm, which may
    hold an earlier fault. The harm is that of all faults together, and is found against what was learnt.
    """
    detector = Detector(encoder, monitor.normal, monitor.settings)
    latest = explain_comparison(detector, event.normal, event.judged)
    overall = explain_comparison(detector, monitor.normal, event.against_normal)
    assert latest.cause_kind is not None  # The frames raised an alarm.
    assert latest.cause is not None
    sentences = []
    if latest.focus:
        sentences.append(f"Changed: {latest.focus}.")
    if overall.effect:
        sentences.append(f"Effect: {overall.effect}.")
    sentences.append(overall.harm)
    return IncidentDescription(
        status=latest.status,
        cause_kind=latest.cause_kind,
        cause=latest.cause,
        action=advice(latest)[0],
        harm=" ".join(sentences),
        harm_level=overall.harm_level,
    )

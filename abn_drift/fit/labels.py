"""Matches a reference's labels to the network's outputs, and says what had to be assumed."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..images.labels import UNKNOWN
from ..networks.heads import CLASSIFICATION
from ..networks.tasks import ASSUMPTIONS
from ..reference.reference import Reference
from ..signals.classes import beats_chance, match_classes, output_names
from ..signals.encoder import Encoder
from . import targets
from .scan import Scan

_MODEL_AGREES = "The subfolders were taken as classes, since the model agrees."
_MODEL_DISAGREES = (
    "The subfolders give no accuracy, since the network's classes match them no better than "
    "chance. If they are classes, pass subfolders='classes'; if days, lots or cameras, 'groups'."
)


class Labelled(NamedTuple):
    """An encoder that names its outputs, a reference whose labels index those, and what was assumed."""

    encoder: Encoder
    reference: Reference
    assumption: str | None


def with_labels(encoder: Encoder, reference: Reference, scan: Scan, are_stated: bool) -> Labelled:
    """Name the network's outputs, and keep the labels that can serve its accuracy.

    The reference's labels come as indices into `scan.labels`. They `are_stated` if they are `y_ref`'s.
    """
    head = encoder.network.head
    if head.task == CLASSIFICATION:
        labelled = _with_classes(encoder, reference, scan)
        if are_stated:  # A data set numbers its own classes, whatever the model's are.
            targets.require_agreement(head, labelled.reference.labelled)
    else:
        names = output_names(head, encoder.network.names, encoder.kept)
        labelled = Labelled(replace(encoder, classes=names), _unlabelled(reference), None)

    if head.is_assumed and not _predicts_labels(labelled.reference):
        sentences = [text for text in (ASSUMPTIONS[head.task], labelled.assumption) if text]
        labelled = labelled._replace(assumption=" ".join(sentences))
    return labelled


def _with_classes(encoder: Encoder, reference: Reference, scan: Scan) -> Labelled:
    """Match the labels to a classifier's outputs, and check a guess that subfolders are classes.

    A network that was trained here learns cameras as readily as classes, so it can only rule that guess
    out. A user's model can also confirm it.
    """
    codes, predicted = reference.rows["label"], reference.rows["predicted"]
    network = encoder.network

    def match(labels: list) -> tuple[list[str], dict[str, int]]:
        width, names = network.head.width, network.names
        return match_classes(labels, codes, predicted, width, names, reference.trained_here)

    classes, labels = match(scan.labels)
    named = replace(encoder, classes=classes, labels=labels)
    # The last entry is for the code UNKNOWN, which is -1.
    labelled = reference.with_labels(named.codes([*scan.labels, None])[codes])
    if not scan.guessed_labels:
        return Labelled(named, labelled, scan.assumption)
    if not _predicts_labels(labelled):
        classes, _ = match([])
        return Labelled(replace(encoder, classes=classes), _unlabelled(reference), _MODEL_DISAGREES)
    if reference.trained_here:
        return Labelled(named, replace(labelled, guessed_labels=True), scan.assumption)
    return Labelled(named, labelled, _MODEL_AGREES)


def _unlabelled(reference: Reference) -> Reference:
    return reference.with_labels(np.full(len(reference.rows), UNKNOWN))


def _predicts_labels(reference: Reference) -> bool:
    return beats_chance(reference.labelled["label"], reference.labelled["predicted"])

"""Matches a reference's labels to the network's outputs, and says what had to be assumed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..images.labels import UNKNOWN
from ..networks.heads import CLASSIFICATION, EMBEDDING
from ..networks.network import Network
from ..networks.tasks import ASSUMPTIONS
from ..reference.reference import Reference
from ..signals.classes import (
    beats_chance,
    is_matched_by_order,
    match_classes,
    output_names,
    require_fitting_order,
)
from ..signals.encoder import Encoder
from . import targets
from .options import FitOptions
from .scan import Scan

_MODEL_AGREES = "The subfolders were taken as classes, since the model agrees."
_MODEL_DISAGREES = (
    "The subfolders give no accuracy, since the network's classes match them no better than "
    "chance. If they are classes, pass subfolders='classes', and classes= if they are not in the "
    "model's order; if days, lots or cameras, 'groups'."
)


class Matched(NamedTuple):
    """An encoder that names its outputs, a reference whose labels index those, and what was assumed."""

    encoder: Encoder
    reference: Reference
    assumption: str | None


def require_name_for_each_output(classes: Sequence[str] | None, network: Network | None) -> None:
    """Raise a `ValueError` unless any `classes` fit a network, which has seen its first batch."""
    if classes is None or network is None:
        return
    head = network.head
    if head.task == EMBEDDING:
        raise ValueError(
            "classes= would have no effect, because the model gives an embedding. Leave it out."
        )
    if head.width and len(classes) != head.width:
        raise ValueError(
            f"Expected classes= to name each of the model's {head.width} classes or outputs, got "
            f"{len(classes)} names. List them all, in the model's order."
        )


def with_labels(encoder: Encoder, reference: Reference, scan: Scan, options: FitOptions) -> Matched:
    """Name the network's outputs, and keep the labels that can serve its accuracy.

    The reference's labels come as indices into `scan.labels`.
    """
    head = encoder.network.head
    stated_names = [] if options.classes is None else [str(name) for name in options.classes]
    if head.task == CLASSIFICATION:
        matched = _with_classes(encoder, reference, scan, stated_names)
        # This refuses a backbone whose features were taken for class scores. Only stated labels can show
        # that, since a data set numbers its own classes, whatever the model's are.
        if options.y_ref is not None:
            targets.require_agreement(head, matched.reference.labelled)
    else:
        names = output_names(head, stated_names or encoder.network.names, encoder.kept)
        matched = Matched(replace(encoder, classes=names), _unlabelled(reference), None)

    # A task that was only assumed needs no mention once the model is seen to predict the labels.
    if head.is_assumed and not _predicts_labels(matched.reference):
        sentences = [text for text in (ASSUMPTIONS[head.task], matched.assumption) if text]
        matched = matched._replace(assumption=" ".join(sentences))
    return matched


def _with_classes(
    encoder: Encoder, reference: Reference, scan: Scan, stated_names: list[str]
) -> Matched:
    """Match the labels to a classifier's outputs, and check a guess that subfolders are classes.

    A network that was trained here learns cameras as readily as classes, so it can only rule that guess
    out. A user's model can also confirm it.
    """
    codes, predicted = reference.rows["label"], reference.rows["predicted"]
    network = encoder.network

    def match(labels: list) -> tuple[list[str], dict[str, int]]:
        width, names = network.head.width, stated_names or network.names
        may_sort = not stated_names
        return match_classes(
            labels, codes, predicted, width, names, reference.trained_here, may_sort
        )

    classes, class_of_label = match(scan.labels)
    named = replace(encoder, classes=classes, labels=class_of_label)
    # The code UNKNOWN is -1, and takes the last entry.
    class_of_code = named.codes([*scan.labels, None])
    with_classes = reference.with_labels(class_of_code[codes])
    if not scan.guessed_labels:
        if not reference.trained_here:
            labelled = with_classes.labelled
            is_order_guessed = not stated_names and is_matched_by_order(
                class_of_label, network.names
            )
            require_fitting_order(labelled["label"], labelled["predicted"], is_order_guessed)
        return Matched(named, with_classes, scan.assumption)
    if not _predicts_labels(with_classes):
        own_names, _ = match(labels=[])
        return Matched(
            replace(encoder, classes=own_names), _unlabelled(reference), _MODEL_DISAGREES
        )
    if reference.trained_here:
        return Matched(named, replace(with_classes, guessed_labels=True), scan.assumption)
    return Matched(named, with_classes, _MODEL_AGREES)


def _unlabelled(reference: Reference) -> Reference:
    return reference.with_labels(np.full(len(reference.rows), UNKNOWN))


def _predicts_labels(reference: Reference) -> bool:
    return beats_chance(reference.labelled["label"], reference.labelled["predicted"])

"""An explanation in sentences: its verdict, its cost, and the summary that `print` shows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..networks.heads import CLASSIFICATION
from ..text import printable

if TYPE_CHECKING:
    from .explanation import Explanation

# The values of `Explanation.accuracy_of`.
BUILT_IN = "the built-in network"
USERS_MODEL = "your model"

_HARM_HEADINGS = {"harmless": "Looks harmless", "harmful": "Harmful", "unclear": "Unclear"}
# To keep its lines short, the summary names only a few images, and a few flooded or vanished classes.
_MAX_NAMED_IMAGES = 3
_MAX_NAMED_CLASSES = 2


def summarise(explanation: Explanation) -> str:
    """Return a few lines that are safe to print, whatever the files and classes are called."""
    lines = [f"{explanation.verdict}."]
    if explanation.is_drift:
        lines.append(f"Status: {explanation.status}.")
        lines.append(f"Cause: {explanation.cause}.")
        if explanation.focus:
            lines.append(f"Changed: {explanation.focus}.")
        lines.append(_describe_affected(explanation))
    if explanation.shows_new_content:
        lines.append(_describe_clusters(explanation))
    if explanation.effect:
        lines.append(f"Effect: {explanation.effect}.")
    if explanation.has_answers:
        lines.append(explanation.harm)
    return "\n".join(map(printable, lines))


def describe_verdict(explanation: Explanation) -> str:
    """Say whether there is drift, with the p-value if there is one. It has no full stop."""
    images = f"{explanation.n_images:,} images"
    if explanation.status == "unknown":
        return f"Unknown: {images} could not be tested against this reference"
    evidence = ""
    if explanation.p_val is not None:
        evidence = f" (p = {explanation.p_val:.2g}, threshold {explanation.threshold:g})"
    if explanation.is_drift:
        return f"Drift in {images}{evidence}"
    if explanation.status == "normal":
        return f"No drift found in {images}{evidence}"
    finding = "fault" if explanation.status == "fault" else "change"
    return f"No alarm: the {finding} in {images} is below min_distance{evidence}"


def describe_harm(explanation: Explanation) -> str:
    """Say what the change costs the model, and which classes have flooded or vanished."""
    sentences = [_describe_accuracy(explanation)]
    for verb, names in ("risen", explanation.flooded), ("fallen", explanation.vanished):
        for name in names[:_MAX_NAMED_CLASSES]:
            before, after = explanation.class_shares[name]
            sentences.append(f'The share of "{name}" has {verb} from {before:.0%} to {after:.0%}.')
    return " ".join(sentences)


def _describe_affected(explanation: Explanation) -> str:
    share = "too faint to count"
    if explanation.share_affected > 0:
        share = f"about {explanation.share_affected:.0%} of the batch"
    worst = ", ".join(repr(example.name) for example in explanation.worst[:_MAX_NAMED_IMAGES])
    return f"Affected: {share}. Worst: {worst}."


def _describe_clusters(explanation: Explanation) -> str:
    *larger, smallest = (f"{len(cluster.indices):,}" for cluster in explanation.clusters)
    if not larger:
        return f"Unfamiliar images: one group of {smallest}."
    return f"Unfamiliar images: groups of {', '.join(larger)} and {smallest}."


def _describe_accuracy(explanation: Explanation) -> str:
    if explanation.estimated_accuracy is None or explanation.accuracy_interval is None:
        return _describe_missing_accuracy(explanation)
    rests_on_guess = explanation.guessed_labels and not explanation.n_labelled
    if rests_on_guess and explanation.harm_level != "harmful":
        return (
            "Unclear: the reference's subfolders were only assumed to be classes. Fit with "
            "subfolders='classes' if they are."
        )

    heading = _HARM_HEADINGS[explanation.harm_level]
    if explanation.harm_level == "harmless" and not explanation.is_drift:
        heading = "No loss seen"
    source = "estimated accuracy"
    if explanation.n_labelled:
        source = f"{explanation.n_labelled:,} labels give an accuracy of"
    low, high = explanation.accuracy_interval
    accuracy = f"{explanation.estimated_accuracy:.0%} ({low:.0%} to {high:.0%})"
    words = f"{heading}: {source} {accuracy} for {explanation.accuracy_of}"
    if explanation.reference_accuracy is not None:
        words += f", against {explanation.reference_accuracy:.0%} on the reference"
    if explanation.accuracy_of == BUILT_IN:
        return f"{words}. Your own model's may differ."
    return f"{words}."


def _describe_missing_accuracy(explanation: Explanation) -> str:
    """Say why there is no estimate, and give the model's confidence in its place."""
    if explanation.task == CLASSIFICATION:
        reason = "Accuracy cannot be estimated without reference labels."
    else:
        reason = f"Accuracy is not estimated for the task {explanation.task!r}."
    if explanation.confidence is None:
        return reason
    return (
        f"{reason} Mean confidence is {explanation.confidence:.0%}, against "
        f"{explanation.reference_confidence:.0%} on the reference."
    )

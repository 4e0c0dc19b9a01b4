"""Picks which of a model's outputs to read, by the names that libraries give them."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import yolo
from .heads import CLASSIFICATION, DETECTION, EMBEDDING, MULTILABEL, REGRESSION, SEGMENTATION
from .named_outputs import BOX_OUTPUTS, NamedOutputs

# The sets of outputs that `transformers` and torchvision return, and the tasks that each may serve.
_CONVENTIONS = {
    ("logits", "pred_boxes"): [DETECTION],
    BOX_OUTPUTS: [DETECTION],
    ("class_queries_logits", "masks_queries_logits"): [SEGMENTATION],
    ("predicted_depth",): [REGRESSION],
    ("logits",): [CLASSIFICATION, MULTILABEL, REGRESSION, SEGMENTATION],
}
# The outputs of a `transformers` backbone, in order of preference.
_EMBEDDINGS = ("image_embeds", "pooler_output", "last_hidden_state")


class PickedOutputs(NamedTuple):
    """The `names` of the outputs to read, and their `task` if they leave no doubt of it."""

    names: list[str]
    task: str | None


def pick(outputs: NamedOutputs, task: str | None, output: Any) -> PickedOutputs:
    """Pick the outputs to read, or raise a ValueError that asks the user to.

    Parameters
    ----------
    outputs : dict of ndarrays
        All that the model returned for a batch.
    task : str or None
        The task, if the user or the model's config states it.
    output : str, int or None
        The name or position of the output that the user asked for.
    """
    listed = ", ".join(f"{name!r} {array.shape[1:]}" for name, array in outputs.items())
    listed = listed or "no tensor"
    if output is not None:
        name = _name_of(output, outputs)
        if name is None:
            raise ValueError(
                f"Expected output= to be one of {listed}, or its place, got {output!r}."
            )
        outputs = {name: outputs[name]}

    candidates = _by_convention(outputs, task)
    if len(candidates) == 1:
        return candidates[0]
    if task == DETECTION:
        if len(outputs) == 1 and yolo.layout_of(*outputs.values()):
            return PickedOutputs(list(outputs), DETECTION)
        raise ValueError(
            "Expected a detector that returns 'logits' and 'pred_boxes', as in transformers; 'boxes', "
            "'scores' and 'labels', as in torchvision; or one array of (4 + classes, candidates) or "
            f"(boxes, 6), as YOLO does; got {listed}. Wrap it in a model that does, before "
            "any export: docs/models.md has a recipe."
        )
    if task in (None, CLASSIFICATION) and _is_abn(outputs):
        return PickedOutputs(list(outputs), CLASSIFICATION)
    if len(outputs) != 1:
        raise ValueError(
            f"Expected one output to watch, got {listed}. Pass its name or place as output=."
        )
    return PickedOutputs(list(outputs), None)


def _name_of(output: Any, outputs: NamedOutputs) -> str | None:
    """Find the output that has this name, or else this position."""
    if str(output) in outputs:
        return str(output)
    by_position = {str(position): name for position, name in enumerate(outputs)}
    return by_position.get(str(output))


def _by_convention(outputs: NamedOutputs, task: str | None) -> list[PickedOutputs]:
    """List every choice of outputs that follows a convention and can serve the task."""
    if _is_torchvision_segmenter(outputs):
        return [PickedOutputs(["out"], SEGMENTATION)] if task in (None, SEGMENTATION) else []

    matches = _outermost_matches(outputs)
    if task == EMBEDDING or (task is None and not matches):
        embeddings = [PickedOutputs([name], EMBEDDING) for name in _EMBEDDINGS if name in outputs]
        return embeddings[:1]
    return [
        PickedOutputs(names, tasks[0] if len(tasks) == 1 else None)
        for names, tasks in matches
        if task is None or task in tasks
    ]


def _outermost_matches(outputs: NamedOutputs) -> list[tuple[list[str], list[str]]]:
    """List the names, and the possible tasks, of each set of outputs that follows a convention.

    Only the least deeply nested sets count, which leaves out a model's auxiliary outputs.
    """
    by_depth: dict[int, list[tuple[list[str], list[str]]]] = {}
    for prefix in {name[: name.rfind(".") + 1] for name in outputs}:
        for keys, tasks in _CONVENTIONS.items():
            if keys == ("logits",) and f"{prefix}pred_boxes" in outputs:
                continue  # These are a detector's logits.
            names = [prefix + key for key in keys]
            if all(name in outputs for name in names):
                by_depth.setdefault(prefix.count("."), []).append((names, tasks))
    return by_depth[min(by_depth)] if by_depth else []


def _is_torchvision_segmenter(outputs: NamedOutputs) -> bool:
    return set(outputs) in ({"out"}, {"out", "aux"}) and outputs["out"].ndim == 4


def _is_abn(outputs: NamedOutputs) -> bool:
    """Tell whether the outputs are two sets of class scores and then a map of one channel."""
    if len(outputs) != 3:
        return False
    attention, perception, attention_map = (array.shape[1:] for array in outputs.values())
    if len(attention) != 1 or attention != perception:
        return False
    if len(attention_map) == 3:
        return 1 in attention_map
    return len(attention_map) == 2

"""Finds a model's task and which of its outputs serve it, or asks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from . import conventions
from .heads import (
    CLASSIFICATION,
    DETECTION,
    EMBEDDING,
    MULTILABEL,
    REGRESSION,
    SEGMENTATION,
    Head,
    Named,
)
from .taps import is_channels_first, may_be_frame

ASSUMPTIONS = {
    CLASSIFICATION: "The model's one vector for each image was taken as class scores. Confirm that with "
    "task='classification', or pass task='multilabel', task='regression' or task='embedding'.",
    SEGMENTATION: "The model's channels were taken as the logits of classes that compete for each pixel. If "
    "they are separate masks, end the model with a sigmoid.",
}
MAX_VALUES = 1024  # Of a regression.
_SMALLEST_MAP, _NEARLY_ONE = 7, 1.5
_FEW_CLASSES = 32  # Some heads end in a ReLU, but no head with more classes does.
_PROBLEMS = {"multi_label_classification": MULTILABEL, "regression": REGRESSION}

_SHAPES = {
    CLASSIFICATION: "one score for each class",
    MULTILABEL: "one score for each label",
    SEGMENTATION: "a mask for each image, or one for each class",
    REGRESSION: f"up to {MAX_VALUES:,} values for each image, or a few maps",
    EMBEDDING: "a vector, tokens or a feature map for each image",
}


def of_config(model: Any) -> str | None:
    """What a `transformers` model says of itself."""
    classes = [c.__name__ for c in type(model).__mro__ if c.__module__.startswith("transformers.")]
    if classes and "ForImageClassification" in classes[0]:
        usual = CLASSIFICATION if model.config.num_labels else EMBEDDING
        return _PROBLEMS.get(model.config.problem_type, usual)
    return SEGMENTATION if classes and "ForSemanticSegmentation" in classes[0] else None


def find_head(
    outputs: Named,
    wild: Named,
    task: str | None,
    output: Any,
    size: tuple[int, int],
    axis: int,
    classes: int,
) -> Head:
    """From the `outputs` for some images, and for `wild` ones that only a squashed output survives.

    `task` and `output` are the user's, `axis` is the framework's for channels, and `classes` counts
    those that the model names.
    """
    names, implied = conventions.pick(outputs, task, output)
    parts = [outputs[name] for name in names]
    first, is_vector = parts[0], parts[0].size == len(parts[0]) * max(parts[0].shape[1:], default=1)
    task = task or implied
    if task is None and not is_vector:
        raise ValueError(
            f"Expected one score for each class, or a task, got an output of shape {first.shape[1:]} "
            "for each image. Pass task='segmentation' for masks, task='regression' or "
            "task='embedding'. A detector may need a wrapper: docs/models.md has a recipe."
        )
    head = Head(task or CLASSIFICATION, names, ["logits"] * len(names))
    if head.task == DETECTION:
        return _detector(head, parts, classes)
    if len(parts) == 2:
        return replace(head, scales=["probabilities"] * 2, width=first.shape[2] - 1)
    is_first = first.ndim == 4 and is_channels_first(first.shape[1:], size, axis)
    sides = first.shape[1 + is_first : 3 + is_first] if first.ndim in (3, 4) else (0, 0)
    is_map = min(sides) >= _SMALLEST_MAP and may_be_frame(sides[0], sides[1], size)
    head = replace(head, is_map=is_map, channels_first=is_first)
    fits = {SEGMENTATION: is_map, REGRESSION: True, EMBEDDING: first.ndim > 1}
    if not fits.get(head.task, is_vector):
        raise _unfit(head.task, first)
    if head.task == REGRESSION:
        values = head(outputs, size).values
        if values.shape[1] > MAX_VALUES:
            raise _unfit(head.task, first)
        units = [
            float(unit) or 1.0 for unit in np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max(0)
        ]
        return replace(head, width=len(units), units=units)
    if head.task == SEGMENTATION:
        channels = 1 if first.ndim == 3 else first.shape[1 if head.channels_first else 3]
        if channels == 1 and not any((part % 1).any() for part in (first, wild[names[0]])):
            return replace(head, scales=["labels"])
        if _is_squashed(first, wild[names[0]]):
            return replace(head, scales=["probabilities"], width=max(channels, 2))
        return replace(head, width=max(channels, 2), is_assumed=channels > 1 and names == ["0"])
    if head.task == EMBEDDING:
        return head
    if head.task == MULTILABEL:
        scale = "probabilities" if _is_squashed(first, wild[names[0]]) else "logits"
        return replace(head, scales=[scale], width=first[0].size)
    return _classifier(head, parts, wild[names[0]], is_stated=task is not None)


def _detector(head: Head, parts: list[np.ndarray], classes: int) -> Head:
    """A wrapper's usual mistakes would put every box in one corner, or leave none."""
    first, second, *labels = parts
    boxes = first if labels else second
    is_within_one = bool(boxes.size) and np.abs(boxes).max() <= _NEARLY_ONE
    problems = {
        "boxes of shape (images, boxes, 4)": boxes.ndim != 3 or boxes.shape[2] < 4,
        "'boxes' in the input's pixels, not within 0-1": labels and is_within_one and boxes.any(),
        "'scores' within 0-1": labels and not _is_squashed(second.clip(0)),
        "'pred_boxes' within 0-1, not in pixels": not (labels or is_within_one),
        "'logits', not probabilities": not labels and _is_squashed(first) and first.any(),
    }
    for expected in filter(problems.get, problems):
        raise ValueError(
            f"Expected a detector that gives {expected}. Wrap it in a model that does."
        )
    if labels:
        return head
    # Without a "no object" class, most queries are low in every class.
    is_last = bool(first.shape[2] > classes if classes else np.median(first.max(2)) > 0)
    return replace(
        head, scales=["no object" if is_last else "logits"] * 2, width=first.shape[2] - is_last
    )


def _classifier(head: Head, parts: list[np.ndarray], wild: np.ndarray, is_stated: bool) -> Head:
    flats = [part.reshape(len(part), -1) for part in parts]
    scores, width = flats[0], flats[:2][-1].shape[1]
    adds_up = [np.allclose(flat.sum(1), 1, atol=1e-2) for flat in flats]
    scales = [
        "probabilities"
        if _is_squashed(flat) and (i == 2 or flat.shape[1] == 1 or whole)
        else "logits"
        for i, (flat, whole) in enumerate(zip(flats, adds_up))
    ]
    if scores.dtype.kind != "f":
        raise _unfit(CLASSIFICATION, parts[0])
    is_plain = width > 1 and (adds_up[0] or np.allclose(np.exp(scores.clip(max=1)).sum(1), 1, 1e-3))
    if not (is_stated or is_plain) and width > 1:
        if np.allclose(np.linalg.norm(scores, axis=1), 1, atol=1e-3):
            raise contradicted("each has a length of 1, like an embedding")
        if _is_squashed(scores, wild) and scores.any():
            raise contradicted("they lie within 0-1 and do not add up to 1, like separate labels")
        if scores.min() >= 0 and scores.any() and width > _FEW_CLASSES:
            raise contradicted(
                f"none of its {width} values is ever negative, like a backbone's features"
            )
    return replace(head, scales=scales, width=max(width, 2), is_assumed=not (is_stated or is_plain))


def contradicted(reason: str) -> ValueError:
    return ValueError(
        f"Expected the model's outputs to be class scores, but {reason}. Pass task='multilabel', "
        "task='regression' or task='embedding'; if they are class scores, pass task='classification'."
    )


def _unfit(task: str, output: np.ndarray) -> ValueError:
    return ValueError(
        f"Expected {_SHAPES[task]}, for task={task!r}, got {output.dtype} of shape "
        f"{output.shape[1:]} for each image. Pass another task=, or another output=."
    )


def _is_squashed(*outputs: np.ndarray) -> bool:
    return not any(((output < 0) | (output > 1)).any() for output in outputs)

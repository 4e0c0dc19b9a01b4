"""Works out a model's task and the scale of its outputs, and refuses what remains in doubt."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from . import conventions, yolo
from .heads import CLASSIFICATION, DETECTION, EMBEDDING, MULTILABEL, REGRESSION, SEGMENTATION, Head
from .named_outputs import NamedOutputs
from .scales import (
    LABELS,
    LOGITS,
    LOGITS_WITH_NO_OBJECT,
    PROBABILITIES,
    adds_up_to_1,
    is_whole,
    is_within_0_1,
)
from .taps import Size, is_channels_first, may_be_frame

# What the user is told when a head `is_assumed`.
ASSUMPTIONS = {
    CLASSIFICATION: "The model's one vector for each image was taken as class scores. Confirm that with "
    "task='classification', or pass task='multilabel', task='regression' or task='embedding'.",
    SEGMENTATION: "The model's channels were taken as the logits of classes that compete for each pixel. If "
    "they are separate masks, end the model with a sigmoid.",
}

# Each of a regression's values is stored and tested for every image, so their number is bounded.
_MAX_VALUES = 1024
# An output with a shorter side is taken as a table of values, and not as a map of the frame.
_MIN_MAP_SIDE = 7
# Boxes on a scale of 0-1 may reach a little past the frame, and boxes in pixels reach far past this.
_MAX_RELATIVE_COORDINATE = 1.5
# Some small classifiers end in a ReLU. A wider output that is never negative is taken for features.
_MAX_RECTIFIED_CLASSES = 32
# How far a vector's length, or the sum of a log-softmax's exponentials, may be from 1 through rounding.
_UNIT_TOLERANCE = 1e-3

# The `problem_type` in the config of a `transformers` classifier.
_PROBLEM_TYPES = {"multi_label_classification": MULTILABEL, "regression": REGRESSION}
_EXPECTED_OUTPUT = {
    CLASSIFICATION: "one score for each class",
    MULTILABEL: "one score for each label",
    SEGMENTATION: "a mask for each image, or one for each class",
    REGRESSION: f"up to {_MAX_VALUES:,} values for each image, or a few maps",
    EMBEDDING: "a vector, tokens or a feature map for each image",
}


def of_config(model: Any) -> str | None:
    """Return the task that a `transformers` model's class and config state, or None."""
    classes = (cls for cls in type(model).__mro__ if cls.__module__.startswith("transformers."))
    class_name = next((cls.__name__ for cls in classes), "")
    if "ForImageClassification" in class_name:
        default = CLASSIFICATION if model.config.num_labels else EMBEDDING
        return _PROBLEM_TYPES.get(model.config.problem_type, default)
    if "ForSemanticSegmentation" in class_name:
        return SEGMENTATION
    return None


def find_head(
    outputs: NamedOutputs,
    noise_outputs: NamedOutputs,
    *,
    task: str | None,
    output: Any,
    size: Size,
    channel_axis: int,
    named_classes: int,
) -> Head:
    """Work out how to read a model's outputs, or raise a ValueError that says what to pass.

    Parameters
    ----------
    outputs, noise_outputs : dict of ndarrays
        What the model returns for a few of the reference's images, and for strong noise.
    task : str or None
        The task, if the user or the model's config states it.
    output : str, int or None
        The name or position of the output that the user asked for.
    size : (height, width)
        Those of the input.
    channel_axis : {1, 3}
        Where the input has its channels.
    named_classes : int
        The number of classes that the model's config names, or 0.
    """
    names, implied_task = conventions.pick(outputs, task, output)
    task = task or implied_task
    arrays = [outputs[name] for name in names]
    first = arrays[0]
    if task is None and not _is_vector(first):
        raise ValueError(
            f"Expected one score for each class, or a task, got an output of shape {first.shape[1:]} "
            "for each image. Pass task='segmentation' for masks, task='detection' for YOLO's boxes, "
            "task='regression' or task='embedding'. Another detector may need a wrapper: docs/models.md "
            "has a recipe."
        )
    head = Head(task or CLASSIFICATION, names, [LOGITS] * len(names))
    if head.task == DETECTION:
        return _detector(head, arrays, named_classes)
    if len(arrays) == 2:  # MaskFormer's queries, whose last class is "no object".
        return replace(head, scales=[PROBABILITIES] * 2, width=first.shape[2] - 1)

    head = _with_layout(head, first, size, channel_axis)
    _require_shape(head, first)
    if head.task == EMBEDDING:
        return head
    if head.task == REGRESSION:
        return _regression(head, first, head(outputs, size).values)
    on_noise = noise_outputs[names[0]]
    if head.task == SEGMENTATION:
        return _segmenter(head, first, on_noise)
    if head.task == MULTILABEL:
        scale = PROBABILITIES if is_within_0_1(first, on_noise) else LOGITS
        return replace(head, scales=[scale], width=first[0].size)
    return _classifier(head, arrays, on_noise, is_stated=task is not None)


def contradicted(reason: str) -> ValueError:
    """Return the error for outputs that were assumed to be class scores, and for `reason` are not."""
    return ValueError(
        f"Expected the model's outputs to be class scores, but {reason}. Pass task='multilabel', "
        "task='regression' or task='embedding'; if they are class scores, pass task='classification'."
    )


def _with_layout(head: Head, output: np.ndarray, size: Size, channel_axis: int) -> Head:
    """Note whether the output is a map of the frame, and where its channels are."""
    if output.ndim not in (3, 4):
        return head
    channels_first = output.ndim == 4 and is_channels_first(output.shape[1:], size, channel_axis)
    height, width = output.shape[2:4] if channels_first else output.shape[1:3]
    is_map = min(height, width) >= _MIN_MAP_SIDE and may_be_frame(height, width, size)
    return replace(head, is_map=is_map, channels_first=channels_first)


def _require_shape(head: Head, output: np.ndarray) -> None:
    if head.task == REGRESSION:
        return
    if head.task == SEGMENTATION:
        fits = head.is_map
    elif head.task == EMBEDDING:
        fits = output.ndim > 1
    else:
        fits = _is_vector(output)
    if not fits:
        raise _wrong_output(head.task, output)


def _regression(head: Head, output: np.ndarray, values: np.ndarray) -> Head:
    """Take each value's greatest finite magnitude as its unit, or 1 if that is 0."""
    if values.shape[1] > _MAX_VALUES:
        raise _wrong_output(head.task, output)
    magnitudes = np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max(0)
    units = [float(magnitude) or 1.0 for magnitude in magnitudes]
    return replace(head, width=len(units), units=units)


def _segmenter(head: Head, masks: np.ndarray, on_noise: np.ndarray) -> Head:
    channel_axis = 1 if head.channels_first else 3
    channels = masks.shape[channel_axis] if masks.ndim == 4 else 1
    if channels == 1 and is_whole(masks, on_noise):
        return replace(head, scales=[LABELS])
    classes = max(channels, 2)  # A single mask has a background.
    if is_within_0_1(masks, on_noise):
        return replace(head, scales=[PROBABILITIES], width=classes)
    # The named outputs of libraries hold classes that compete. A bare tensor might not.
    is_bare_tensor = head.outputs == ["0"]
    return replace(head, width=classes, is_assumed=channels > 1 and is_bare_tensor)


def _detector(head: Head, arrays: list[np.ndarray], named_classes: int) -> Head:
    """Check a detector's scales. A wrapper's mistake would put every box in a corner, or leave none."""
    if len(arrays) == 1:
        return _yolo_detector(head, arrays[0])
    if len(arrays) == 2:
        return _query_detector(head, arrays[0], arrays[1], named_classes)
    boxes, scores, _ = arrays
    _require_box_shape(boxes)
    _require_pixels(boxes, "'boxes'")
    if not is_within_0_1(scores.clip(min=0)):  # Padding may have negative scores.
        raise _wrong_detector("'scores' within 0-1")
    return head


def _yolo_detector(head: Head, output: np.ndarray) -> Head:
    layout = yolo.layout_of(output)
    assert layout is not None
    if layout == yolo.CANDIDATES:
        _require_pixels(output[:, :4], "boxes")
        return replace(head, scales=[layout], width=output.shape[1] - 4)
    _require_pixels(output[..., :4], "boxes")
    return replace(head, scales=[layout])


def _query_detector(head: Head, logits: np.ndarray, boxes: np.ndarray, named_classes: int) -> Head:
    """Check the outputs of a detector of `transformers`, and tell whether it has a class "no object"."""
    _require_box_shape(boxes)
    if not _is_relative(boxes):
        raise _wrong_detector("'pred_boxes' within 0-1, not in pixels")
    if is_within_0_1(logits) and logits.any():
        raise _wrong_detector("'logits', not probabilities")
    classes = logits.shape[2]
    if _has_no_object_class(logits, named_classes):
        return replace(head, scales=[LOGITS_WITH_NO_OBJECT] * 2, width=classes - 1)
    return replace(head, width=classes)


def _has_no_object_class(logits: np.ndarray, named_classes: int) -> bool:
    if named_classes:
        return logits.shape[2] > named_classes
    # Without a "no object" class, most queries are low in every class.
    return bool(np.median(logits.max(2)) > 0)


def _require_box_shape(boxes: np.ndarray) -> None:
    if boxes.ndim != 3 or boxes.shape[2] < 4:
        raise _wrong_detector("boxes of shape (images, boxes, 4)")


def _require_pixels(boxes: np.ndarray, name: str) -> None:
    if _is_relative(boxes) and boxes.any():
        raise _wrong_detector(f"{name} in the input's pixels, not within 0-1")


def _is_relative(boxes: np.ndarray) -> bool:
    return boxes.size > 0 and np.abs(boxes).max() <= _MAX_RELATIVE_COORDINATE


def _classifier(
    head: Head, arrays: list[np.ndarray], on_noise: np.ndarray, is_stated: bool
) -> Head:
    """Find the scales of a classifier's one output, or of an ABN's three."""
    if arrays[0].dtype.kind != "f":
        raise _wrong_output(CLASSIFICATION, arrays[0])
    class_scores = [array.reshape(len(array), -1) for array in arrays[:2]]
    scales = [_scale_of_class_scores(scores) for scores in class_scores]
    if head.is_abn:
        scales.append(PROBABILITIES if is_within_0_1(arrays[2]) else LOGITS)

    scores = class_scores[0]
    width = scores.shape[1]
    is_assumed = not is_stated and not _is_distribution(scores)
    if is_assumed and width > 1:
        _refuse_other_tasks(scores, on_noise)
    return replace(head, scales=scales, width=max(width, 2), is_assumed=is_assumed)


def _scale_of_class_scores(scores: np.ndarray) -> str:
    if not is_within_0_1(scores):
        return LOGITS
    is_binary = scores.shape[1] == 1
    return PROBABILITIES if is_binary or adds_up_to_1(scores) else LOGITS


def _is_distribution(scores: np.ndarray) -> bool:
    """Tell whether each row holds probabilities of several classes, or their logarithms."""
    if scores.shape[1] < 2:
        return False
    exponentials = np.exp(scores.clip(max=1))  # The clip prevents an overflow.
    return adds_up_to_1(scores) or np.allclose(exponentials.sum(1), 1, rtol=_UNIT_TOLERANCE)


def _refuse_other_tasks(scores: np.ndarray, on_noise: np.ndarray) -> None:
    """Refuse to assume that vectors are class scores if they look like another task's outputs."""
    if not scores.any():
        return
    if np.allclose(np.linalg.norm(scores, axis=1), 1, atol=_UNIT_TOLERANCE):
        raise contradicted("each has a length of 1, like an embedding")
    if is_within_0_1(scores, on_noise):
        raise contradicted("they lie within 0-1 and do not add up to 1, like separate labels")
    width = scores.shape[1]
    if width > _MAX_RECTIFIED_CLASSES and scores.min() >= 0:
        raise contradicted(
            f"none of its {width} values is ever negative, like a backbone's features"
        )


def _is_vector(output: np.ndarray) -> bool:
    """Tell whether each image's output has at most one axis that is longer than 1."""
    return output.size == len(output) * max(output.shape[1:], default=1)


def _wrong_output(task: str, output: np.ndarray) -> ValueError:
    return ValueError(
        f"Expected {_EXPECTED_OUTPUT[task]}, for task={task!r}, got {output.dtype} of shape "
        f"{output.shape[1:]} for each image. Pass another task=, or another output=."
    )


def _wrong_detector(expected: str) -> ValueError:
    return ValueError(f"Expected a detector that gives {expected}. Wrap it in a model that does.")

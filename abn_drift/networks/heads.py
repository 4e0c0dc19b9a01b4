"""Turns a model's raw outputs into a `Response`, in the way that suits its task."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import logit

from ..images.resize import resize
from . import detections, yolo
from .maps import shrunk
from .named_outputs import NamedOutputs
from .outputs import Response
from .scales import LOGITS, LOGITS_WITH_NO_OBJECT

CLASSIFICATION = "classification"
MULTILABEL = "multilabel"
DETECTION = "detection"
SEGMENTATION = "segmentation"
REGRESSION = "regression"
EMBEDDING = "embedding"
TASKS = (CLASSIFICATION, MULTILABEL, DETECTION, SEGMENTATION, REGRESSION, EMBEDDING)

# Probabilities are clipped this far from 1 before they become log-odds, since float32 cannot tell
# nearer values apart finely enough for the tie tolerance. Near 0 it is far more precise.
_MARGIN_BELOW_1 = 1e-3
_MARGIN_ABOVE_0 = 1e-9
# Whitening a wider embedding would take more images than references have.
_MAX_EMBEDDING_WIDTH = 256


@dataclass(frozen=True)
class Head:
    """Turns a model's outputs into a `Response`. Saves hold these fields by name.

    Attributes
    ----------
    task : str
        One of `TASKS`.
    outputs : list of str, or None
        The names of the outputs to read. None picks them in each call: the output "logits" if there
        is one, and else the model's first outputs, as many as there are `scales`.
    scales : list of str
        The scale of each output that is read, as one of the constants in `scales.py`, or YOLO's layout.
    is_map : bool
        Whether the first output is a grid over the frame.
    channels_first : bool
        Whether that output has its channels before its rows and columns.
    width : int
        The number of classes, labels or values, or 0 if the outputs do not show it.
    units : list of float
        The usual magnitude of each of a regression's values.
    is_assumed : bool
        Whether this way to read the outputs is a guess, which nothing stated or contradicted.
    """

    task: str
    outputs: list[str] | None
    scales: list[str]
    is_map: bool = False
    channels_first: bool = False
    width: int = 0
    units: list[float] = field(default_factory=list)
    is_assumed: bool = False

    @property
    def is_abn(self) -> bool:
        """Whether the outputs are those of a user's own ABN: two sets of class scores, and a map."""
        return self.task == CLASSIFICATION and len(self.scales) == 3

    @property
    def has_decoder(self) -> bool:
        """Whether the model decodes its features into boxes, masks or other maps."""
        if self.task == EMBEDDING:
            return False
        return self.is_map or self.task in (DETECTION, SEGMENTATION)

    def __call__(self, outputs: NamedOutputs, size: tuple[int, int]) -> Response:
        """Read a batch's outputs. `size` is the input's height and width, in pixels."""
        arrays = self._selected(outputs)
        if self.task == DETECTION:
            return Response(detections=self._boxes(arrays, size))
        if self.task == SEGMENTATION:
            return Response(detections=self._masks(arrays))
        if self.task == EMBEDDING:
            return Response(embedding=self._embedding(arrays[0]))
        if self.task == REGRESSION:
            return Response(values=self._values(arrays[0]))
        if self.task == MULTILABEL:
            return Response(values=_log_odds(_flat(arrays[0]), self.scales[0]))
        if self.is_abn:
            return self._abn(*arrays)
        return Response(perception=_class_logits(arrays[0], self.scales[0]))

    def _selected(self, outputs: NamedOutputs) -> list[np.ndarray]:
        names = self.outputs
        if names is None:
            names = ["logits"] if "logits" in outputs else list(outputs)
        return [outputs[name] for name in names[: len(self.scales)]]

    def _boxes(self, arrays: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
        if len(arrays) == 1:
            return detections.of_corners(*yolo.as_corners(arrays[0], self.scales[0]), size)
        if len(arrays) == 2:
            logits, boxes = arrays
            return detections.of_queries(logits, boxes, self.scales[0] == LOGITS_WITH_NO_OBJECT)
        boxes, scores, labels = arrays
        return detections.of_corners(boxes, scores, labels, size)

    def _masks(self, arrays: list[np.ndarray]) -> np.ndarray:
        if len(arrays) == 2:
            return detections.of_masks(detections.masks_of_queries(*arrays), self.scales[0])
        return detections.of_masks(self._channels_last(arrays[0]), self.scales[0])

    def _embedding(self, output: np.ndarray) -> np.ndarray:
        """Average tokens or a feature map into one vector for each image."""
        if output.ndim == 4:
            output = self._channels_last(output)
        inner_axes = tuple(range(1, output.ndim - 1))
        return narrowed(output.mean(inner_axes))

    def _values(self, output: np.ndarray) -> np.ndarray:
        """Flatten a regression's output. A map is first averaged over each ninth of the frame."""
        if self.is_map:
            maps = self._channels_last(output).astype(np.float32)
            output = resize(maps, detections.THIRDS, detections.THIRDS)
        return _flat(output)

    def _abn(self, attention: np.ndarray, perception: np.ndarray, maps: np.ndarray) -> Response:
        attention_scale, perception_scale, map_scale = self.scales
        if maps.ndim == 4:
            channel_axis = 1 if maps.shape[1] == 1 else 3
            maps = maps.mean(channel_axis)
        return Response(
            attention=_class_logits(attention, attention_scale),
            perception=_class_logits(perception, perception_scale),
            map=shrunk(_log_odds(maps, map_scale)[..., None])[..., 0],
        )

    def _channels_last(self, maps: np.ndarray) -> np.ndarray:
        if maps.ndim == 3:
            return maps[..., None]
        return maps.transpose(0, 2, 3, 1) if self.channels_first else maps


def narrowed(vectors: np.ndarray, max_width: int = _MAX_EMBEDDING_WIDTH) -> np.ndarray:
    """Reduce embeddings of shape (n, features) to at most `max_width` columns.

    The columns are cut into equal blocks, which are added up. That keeps distances about as a random
    projection does.
    """
    n, width = vectors.shape
    blocks = math.ceil(width / max_width)
    vectors = vectors.astype(np.float32, copy=False)
    if width % blocks:
        vectors = np.pad(vectors, ((0, 0), (0, -width % blocks)))
    return vectors.reshape(n, blocks, -1).sum(1)


def _flat(output: np.ndarray) -> np.ndarray:
    return output.reshape(len(output), -1).astype(np.float32, copy=False)


def _log_odds(scores: np.ndarray, scale: str) -> np.ndarray:
    if scale == LOGITS:
        return scores
    return logit(np.clip(scores, _MARGIN_ABOVE_0, 1 - _MARGIN_BELOW_1))


def _class_logits(output: np.ndarray, scale: str) -> np.ndarray:
    """Turn class scores into logits of shape (n, classes). One score stands for two classes."""
    scores = _flat(output)
    if scores.shape[1] == 1:
        return np.hstack([np.zeros_like(scores), _log_odds(scores, scale)])
    if scale == LOGITS:
        return scores
    return np.log(np.maximum(scores, 1e-30))

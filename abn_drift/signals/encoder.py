"""From images to signals: the one pass through the network."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..images.labels import UNKNOWN
from ..images.pictures import Views
from ..images.reading import read
from ..images.spec import ImageSpec
from ..networks.network import Network
from ..table import Columns, Table
from . import families as known
from . import pixels
from .families import Family
from .identity import identify
from .phases import phases
from .table import Signals

Pictures = dict[int, np.ndarray]

MAX_CLASSES, KEPT_CLASSES = 256, 64
_LIMIT = 1e6


@dataclass(frozen=True)
class Encoder:
    """It never changes and knows no reference, so many baselines can share it.

    `kept` lists the model's classes that are tested, where it has too many to test all. `classes`
    names the model's outputs, and `labels` maps the text of a user's label to one of them.
    """

    spec: ImageSpec
    network: Network
    families: Sequence[Family]
    identity: str
    kept: np.ndarray | None = None
    classes: Sequence[str] = ()
    labels: dict[str, int] = field(default_factory=dict)

    def measure_network(self, views: Views) -> Columns:
        """The network's families, and the "predicted" class with its "confidence" as log-odds."""
        response = self.network(self.spec.network_input(views))
        early = finite(np.concatenate(response.early, 2))
        attention, perception = _log_odds(response.attention), _log_odds(response.perception)
        predicted, confidence = perception.argmax(1), perception.max(1)
        if self.kept is not None:
            attention, perception = (
                x[:, self.kept] if x.shape[1] > MAX_CLASSES else x for x in (attention, perception)
            )
        return {
            known.ATTENTION.name: attention,
            known.PERCEPTION.name: perception,
            known.ATTENTION_MAP.name: finite(response.map),
            known.EMBEDDING.name: finite(response.embedding),
            known.LAYERS.name: np.hstack(
                [np.log(early[:, 0] + 1e-3), 0.5 * np.log(early[:, 1] + 1e-6)]
            ),
            "predicted": predicted,
            "class": class_places(predicted, self.kept),
            "confidence": confidence,
        }

    def measure(self, views: Views) -> Columns:
        return {**self.measure_network(views), **measure_pixels(views, self.spec, self.families)}

    def codes(self, labels: Iterable[Any]) -> np.ndarray:
        return np.array([self.labels.get(str(label), UNKNOWN) for label in labels])

    def encode(self, views: Views, context: Table) -> Signals:
        columns = {**self.measure(views), **identify(views), **context.columns}
        return Signals({**columns, "label": self.codes(context["label"])}, self.identity)

    def batches(
        self, x: Any, batch_size: int, verbose: int = 0
    ) -> Iterator[tuple[Signals, np.ndarray]]:
        """Each batch's signals, and its images at the working size."""
        for batch in read(x, self.spec, batch_size, verbose):
            yield self.encode(batch.views, batch.context), batch.views["pixels"]

    def observe(self, x: Any, batch_size: int, verbose: int = 0) -> Signals:
        """The signals of images from any source. Signals pass through, if they are this encoder's."""
        if not isinstance(x, Signals):
            return Signals.concatenate(part for part, _ in self.batches(x, batch_size, verbose))
        if not len(x):
            raise ValueError("Expected the signals of at least one image, got none.")
        if x.encoder not in (None, self.identity):
            raise ValueError(
                "Expected signals from this detector, got another's. Pass the images, or the result "
                "of this detector's signals()."
            )
        return x

    def observe_keeping(
        self,
        x: Any,
        batch_size: int,
        verbose: int,
        count: int,
        priority: Callable[[Signals], np.ndarray] | None,
    ) -> tuple[Signals, Pictures, np.ndarray | None]:
        """The signals, the `count` images of highest priority (by default, the last), and the mean."""
        if isinstance(x, Signals):
            return self.observe(x, batch_size), {}, None
        parts, done, total = [], 0, np.zeros(())
        best: list[tuple[float, int, np.ndarray]] = []
        for signals, images in self.batches(x, batch_size, verbose):
            indices = done + np.arange(len(signals))
            values = priority(signals) if priority else indices
            best += [
                (values[i], done + i, images[i].copy())
                for i in np.argsort(-values, kind="stable")[:count].tolist()
            ]
            best = sorted(best, key=lambda item: (-item[0], item[1]))[:count]
            parts.append(signals)
            total = total + images.sum(0, np.float64)
            done += len(signals)
        return Signals.concatenate(parts), {index: image for _, index, image in best}, total / done


def measure_pixels(views: Views, spec: ImageSpec, families: Sequence[Family]) -> Columns:
    """The families that need no network."""
    black, white = spec.range_of("pixels")
    finest = planes = pixels.planes(views["pixels"], black, white)
    layout, marks = pixels.layout_and_marks(planes)
    columns = {
        known.SPECTRUM.name: pixels.spectrum(planes),
        known.TONE.name: pixels.tone(planes, views["pixels"], black, white),
        known.LAYOUT.name: layout,
        known.MARKS.name: marks,
    }
    if known.DETAIL.view in views:
        finest = pixels.planes(views[known.DETAIL.view], *spec.range_of(known.DETAIL.view))
        columns[known.DETAIL.name] = pixels.spectrum(finest)
    if known.TEXTURE in families:
        columns[known.TEXTURE.name] = pixels.texture(finest)
    if known.LEVELS in families:
        columns[known.LEVELS.name] = pixels.levels(views["pixels"], black, white)
    if known.PHASES in families:
        columns[known.PHASES.name] = phases(planes[:, 0])
    if known.VECTORS.view in views:
        columns[known.VECTORS.name] = views[known.VECTORS.view]
    return columns


def likeliest_classes(logits: np.ndarray) -> np.ndarray:
    """The classes to test, of a model with more than `MAX_CLASSES`."""
    return np.sort(np.argsort(-np.exp(np.minimum(_log_odds(logits), 0)).mean(0))[:KEPT_CLASSES])


def class_places(predicted: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
    """Each class's place among the tested classes. The others share one more place."""
    if kept is None:
        return predicted
    return np.where(np.isin(predicted, kept), np.searchsorted(kept, predicted), len(kept))


def finite(x: np.ndarray) -> np.ndarray:
    """Pixels far out of range can overflow a network. That must read as extreme, not as NaN."""
    return np.maximum(np.fmin(x, np.float32(_LIMIT)), np.float32(-_LIMIT))


def _log_odds(logits: np.ndarray) -> np.ndarray:
    """Each class against the rest. Unlike a probability, it does not saturate."""
    logits = finite(logits).astype(np.float64)
    top, rows = logits.argmax(1), np.arange(len(logits))
    logits -= logits[rows, top][:, None]
    others = np.exp(logits)
    others[rows, top] = 0
    rest = others.sum(1, keepdims=True)
    odds = logits - np.log1p(rest - others)
    odds[rows, top] = -np.log(rest[:, 0] + 1e-300)
    return odds.astype(np.float32)

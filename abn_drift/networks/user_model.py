"""A user's own model, of any task and runtime."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy import ndimage

from ..pickling import reduced
from ..state import State
from . import backends, heads, taps, tasks
from .architecture import Architecture, Branch, Weights
from .feeding import Feeding, find_feeding
from .heads import Head
from .hub import HubModel
from .onnx_model import OnnxModel
from .outputs import Response
from .processor import Resizer


class UserModel:
    """No gradient passes through the model, so the map shows where its own features stand out.

    A classifier's map adds the class activation of a branch beside it, which needs classes to learn and a
    framework to learn them in. `plan` holds all that `survey` and `attach` found.
    """

    def __init__(self, model: Any, plan: State, device: Any) -> None:
        self.hub = model if isinstance(model, HubModel) else None
        described = model if isinstance(model, OnnxModel) else None
        model = model.model if self.hub or described else model
        self.backend, self.device, self.plan = backends.choose(None, model), device, plan
        self.probe = backends.load(self.backend).Probe(model, device)
        self.model = self.probe.model
        if described:
            plan["resizer"] = described.resizer(self.probe.input_shape, self.probe.takes_bytes)
        self.processor: Any = Resizer(**plan["resizer"]) if plan.get("resizer") else None
        if self.hub:
            self.hub = replace(self.hub, model=self.model)
            self.processor = self.hub.hub_processor()
        if "taps" in plan:
            self._connect()

    def __reduce__(self) -> tuple[Any, ...]:
        from .network import restore

        return reduced(restore, self.state(), self.own_model(), self.backend, self.device)

    def own_model(self) -> Any:
        """What `restore` needs beside the state: the user's model as it was fitted, on no GPU."""
        return None if self.hub else self.probe.portable()

    @property
    def names(self) -> list[str]:
        """Of its classes or outputs: a `transformers` config's, or the attribute `names`."""
        config = getattr(self.model, "config", None)
        names = getattr(config, "id2label", None) or getattr(self.model, "names", None)
        names = dict(enumerate(names)) if isinstance(names, (list, tuple)) else names
        if not (isinstance(names, Mapping) and all(isinstance(i, int) for i in names)):
            return []
        listed = [str(names.get(i, f"class {i}")) for i in range(max(names, default=-1) + 1)]
        return listed if self.head.width in (0, len(listed)) else []

    @property
    def needs_branch(self) -> bool:
        learns = self.head.task == heads.CLASSIFICATION and self.backend in backends.FRAMEWORKS
        return learns and not (self.head.is_abn or self._branch) and bool(self.plan["taps"])

    @property
    def input_size(self) -> tuple[int, ...]:
        """Empty until it has been surveyed."""
        return (self._feeding.height, self._feeding.width) if "taps" in self.plan else ()

    @property
    def gives(self) -> set[str]:
        """Its task, and the parts of it that can be read, as the families name them."""
        head, found = self.head, {"map", "embedding", "layers"} if self.plan["taps"] else set()
        if head.is_abn or self._branch or self.needs_branch:
            found |= {"attention", "map"}
        if "map" in found:
            found.add("evidence")
        if head.task in (heads.CLASSIFICATION, heads.MULTILABEL):
            found.add("scores")
        return found | {head.task}

    def survey(self, x: np.ndarray, task: str | None, output: Any, layer: str | None) -> None:
        """Find how the model takes channels-last images like `x`, what it gives, and where to read it."""
        size = x.shape[1], x.shape[2]
        feeding, traces = find_feeding(self.probe, x)
        usual, wild, _ = traces
        task = task or (tasks.of_config(self.model) if output is None else None)
        classes = getattr(getattr(self.model, "config", None), "num_labels", 0)
        axis = feeding.channel_axis or self.probe.channel_axis
        head = tasks.find_head(usual.outputs, wild.outputs, task, output, size, axis, classes)
        first, *others = (usual.outputs[name] for name in head.outputs or ())
        queries = first.shape[1] if len(others) == 1 else 0
        shapes = taps.readable([(run.n, run.layers) for run in traces], queries)
        if head.task != heads.EMBEDDING and first.ndim == 3:  # A mask's rows are no tokens.
            shapes = {name: shape for name, shape in shapes.items() if shape != first.shape[1:]}
        has_decoder = head.task != heads.EMBEDDING and (head.is_map or head.task in heads.FINDING)
        chosen = taps.choose(shapes, size, self.probe.channel_axis, layer, has_decoder)
        self.plan.update(feeding=asdict(feeding), head=asdict(head), taps=chosen)
        self._connect()

    def _connect(self) -> None:
        self.head, self._feeding = Head(**self.plan["head"]), Feeding(**self.plan["feeding"])
        chosen = [taps.Tap(t[0], tuple(t[1]), *t[2:]) for t in self.plan["taps"]]
        self._run = self.probe.runner(chosen, self._feeding.shape, self._feeding.as_list)
        self._connect_branch()

    def _connect_branch(self) -> None:
        self._branch: Callable[..., Any] | None = None
        if "branch" in self.plan:
            architecture = Branch(**self.plan["branch"])
            runner = backends.load(self.backend).Runner
            self._branch = runner(architecture, self.plan["weights"], self.device)

    def attach(self, branch: Architecture, weights: Weights) -> None:
        self.plan.update(branch=branch.sizes(), weights=weights)
        self._connect_branch()

    def look(self, x: np.ndarray) -> Response:
        """What needs no branch: its outputs, its feature map within 16x16, and its early moments."""
        parts = []
        for inputs in self._feeding.slices(x):
            outputs, read = self._run(inputs)
            response = self.head(outputs, (x.shape[1], x.shape[2]))
            if read:
                early = np.concatenate(read[:-1], 2)
                response = response._replace(early=early, features=heads.small(read[-1]))
            parts.append(response)
        return Response.joined(parts, len(x))

    def __call__(self, x: np.ndarray) -> Response:
        response = self.look(x)
        features = response.features
        if features is None:
            return response
        if self.head.is_abn:
            return response._replace(embedding=features.mean((1, 2))[:, :128])
        if self._branch is None:
            if response.embedding is None:
                response = response._replace(embedding=heads.folded(features.mean((1, 2))))
            return response._replace(map=_smoothed(_salience(features)))
        (attention,), activation, _, embedding = self._branch(features)
        # Classes enter by their probability, not by an argmax that rounding could flip.
        weights = np.exp(attention - attention.max(1, keepdims=True))
        weights = weights / weights.sum(1, keepdims=True) - 1 / attention.shape[1]
        maps = standardised(np.einsum("nhwc,nc->nhw", activation, weights))
        if not self.plan.get("activation_only"):  # As in format 1.
            maps = _smoothed(maps + _salience(features))
        return response._replace(attention=attention, map=maps, embedding=embedding)

    def state(self) -> State:
        return {"plan": self.plan, "named": self.hub and self.hub.state()}


def _salience(features: np.ndarray) -> np.ndarray:
    """How far each place's features lie from the mean of those along the frame's edge."""
    edge = np.ones(features.shape[1:3], bool)
    edge[1:-1, 1:-1] = False
    flat = features.reshape(len(features), -1, features.shape[3]).astype(np.float64)
    away = np.linalg.norm(flat - flat[:, edge.ravel()].mean(1, keepdims=True), axis=2)
    # The second term keeps a blank image's rounding from being magnified.
    away /= (
        away.mean(1, keepdims=True) + 0.01 * np.linalg.norm(flat, axis=2).mean(1)[:, None] + 1e-30
    )
    return standardised(away.reshape(features.shape[:3]).astype(np.float32))


def _smoothed(maps: np.ndarray) -> np.ndarray:
    """A transformer's tokens are noisy, one by one."""
    for axis in (1, 2):
        maps = ndimage.correlate1d(maps, [0.25, 0.5, 0.25], axis)
    return standardised(maps)


def standardised(maps: np.ndarray) -> np.ndarray:
    maps = maps - maps.mean((1, 2), keepdims=True)
    return maps / np.sqrt(np.square(maps).mean((1, 2), keepdims=True) + 0.01)

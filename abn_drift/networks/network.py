"""The two kinds of network that a detector runs: the built-in ABN, and a user's own model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ..images.form import Form
from ..images.resize import resize, working_size
from ..pickling import reduced
from ..state import State
from . import backends, taps
from .architecture import MAX_MAP, Architecture, Branch, ResNet14, Weights
from .hub import Named

# Probabilities are clipped here before they become log-odds: float32 cannot tell values nearer to
# 1 apart finely enough for the tie tolerance.
_SATURATED = 1e-3


class Response(NamedTuple):
    """A network's view of a batch. `map` is (n, h, w) log-odds; the rest is as in `Outputs`."""

    attention: np.ndarray
    perception: np.ndarray
    map: np.ndarray
    early: list[np.ndarray]
    embedding: np.ndarray


class BuiltIn:
    """A ResNet-14 ABN with fixed weights, on either backend."""

    needs_branch = False
    processor = None
    names: list[str] = []

    def __init__(self, architecture: Architecture, weights: Weights, backend: str, device: Any):
        self.architecture, self.weights, self.backend = architecture, weights, backend
        self.device = device
        self._run = backends.load(backend).Runner(architecture, weights, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return BuiltIn, (self.architecture, self.weights, self.backend, self.device)

    def own_model(self, to_save: bool = False) -> None:
        """Its state is all of it."""

    def __call__(self, x: np.ndarray) -> Response:
        (attention, perception), maps, early, embedding = self._run(x)
        return Response(attention, perception, maps[..., 0], early, embedding)

    def logits(self, x: np.ndarray) -> np.ndarray:
        return self(x).perception

    @property
    def model(self) -> Any:
        return backends.load(self.backend).build(self.architecture, self.weights, self.device)

    def state(self) -> State:
        return {"architecture": self.architecture.sizes(), "weights": self.weights}


class Watched:
    """A user's own ABN, or their classifier with an attention branch beside it.

    No gradient passes through a classifier, so its map is the branch's class activation map.
    """

    def __init__(self, model: Any, plan: State, device: Any) -> None:
        self.named = model if isinstance(model, Named) else None
        model = self.named.model if self.named else model
        self.backend, self.device, self.plan = backends.choose(None, model), device, plan
        self.probe = backends.load(self.backend).Probe(model, device)
        self.model = self.probe.model
        if self.named:
            self.named = replace(self.named, model=self.model)
        self.processor = self.named.hub_processor() if self.named else None
        labels = getattr(getattr(model, "config", None), "id2label", None) or {}
        self.names = [str(labels[i]) for i in sorted(labels)] if len(labels) > 1 else []
        if "taps" in plan:
            self._connect()

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(restore, self.state(), self.own_model(), self.backend, self.device)

    def own_model(self, to_save: bool = False) -> Any:
        """What `restore` needs beside the state: the user's model as it was fitted, on no GPU."""
        if self.named:
            return None
        return self.probe.savable() if to_save else self.probe.portable()

    @property
    def needs_branch(self) -> bool:
        return not self.plan["own_attention"]

    def survey(self, x: np.ndarray, layer: str | None) -> None:
        """Find how the model takes channels-last images like `x`, and where to read it."""
        x, errors = x if len(x) > 1 else x.repeat(2, 0), []  # A model may squeeze a batch of one.
        for axis in (self.probe.channel_axis, 4 - self.probe.channel_axis, None):
            form = Form(x.shape[1], x.shape[2], x.shape[3], axis)
            try:
                outputs, seen = self.probe.trace(
                    form.own_layout(x) if axis or x.shape[3] == 1 else x
                )
                break
            except Exception as error:  # Frameworks share no exception for a wrong shape.
                errors.append(error)
        else:
            raise ValueError(
                f"Expected a model that takes the reference's images, of shape {x.shape[1:]}, but "
                f"it raised: {errors[0]}\nPass a preprocess_fn that makes the model's input."
            ) from errors[0]
        scores = outputs[min(len(outputs), 2) - 1]
        if scores.size != len(x) * max(scores.shape[1:], default=1):
            raise ValueError(
                f"Expected a classifier with one score per class, got an output of shape "
                f"{scores.shape}. An ABN returns attention logits, perception logits and its map."
            )
        chosen = taps.choose(seen, (form.height, form.width), self.probe.channel_axis, layer)
        self.plan = {
            "form": {
                key: getattr(form, key) for key in ("height", "width", "channels", "channel_axis")
            },
            "taps": [*chosen.early, chosen.features],
            "own_attention": len(outputs) == 3,
            "probabilities": [_are_probabilities(o, i == 2) for i, o in enumerate(outputs)],
        }
        self._connect()

    def _connect(self) -> None:
        *early, features = (taps.Tap(t[0], tuple(t[1]), *t[2:]) for t in self.plan["taps"])
        self._form = Form(**self.plan["form"])
        shape = self._form.own_layout(np.empty((0, *self._form.shape))).shape[1:]
        self._run = self.probe.runner(taps.Taps(early, features), shape)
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

    def look(self, x: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, list[np.ndarray]]:
        """The model's outputs as logits, its feature map within 16x16, and its early moments."""
        outputs, features, early = self._run(self._form.own_layout(x))
        squashed = self.plan["probabilities"]
        logits = [_logits(o.reshape(len(x), -1), p) for o, p in zip(outputs[:2], squashed)]
        for attention in outputs[2:]:
            grid = (
                attention
                if attention.ndim == 3
                else attention.mean(1 if attention.shape[1] == 1 else 3)
            )
            logits.append(_small((_log_odds(grid) if squashed[2] else grid)[..., None])[..., 0])
        return logits, _small(features), early

    def logits(self, x: np.ndarray) -> np.ndarray:
        """The model's own class scores, which need no branch."""
        return self.look(x)[0][:2][-1]

    def __call__(self, x: np.ndarray) -> Response:
        outputs, features, early = self.look(x)
        if self._branch is None:
            attention, perception, maps = outputs
            return Response(attention, perception, maps, early, features.mean((1, 2))[:, :128])
        (attention,), activation, _, embedding = self._branch(features)
        # Classes enter by their probability, not by an argmax that rounding could flip.
        weights = np.exp(attention - attention.max(1, keepdims=True))
        weights = weights / weights.sum(1, keepdims=True) - 1 / attention.shape[1]
        maps = np.einsum("nhwc,nc->nhw", activation, weights)
        maps -= maps.mean((1, 2), keepdims=True)
        maps /= np.sqrt(np.square(maps).mean((1, 2), keepdims=True) + 0.01)
        return Response(attention, outputs[0], maps, early, embedding)

    def state(self) -> State:
        return {"plan": self.plan, "named": self.named and self.named.state()}


Network = BuiltIn | Watched


def restore(state: State, model: Any, backend: str, device: Any) -> Network:
    """Rebuild a network. `model` is the user's own, where the state does not hold it."""
    if "architecture" in state:
        return BuiltIn(ResNet14(**state["architecture"]), state["weights"], backend, device)
    return Watched(
        Named.restore(state["named"]) if state["named"] else model, state["plan"], device
    )


def _small(maps: np.ndarray) -> np.ndarray:
    return resize(maps, *working_size(maps.shape[1], maps.shape[2], MAX_MAP))


def _are_probabilities(output: np.ndarray, is_map: bool) -> bool:
    flat = output.reshape(len(output), -1)
    within = bool(flat.min() >= 0 and flat.max() <= 1)
    return within and (is_map or flat.shape[1] == 1 or np.allclose(flat.sum(1), 1, atol=1e-2))


def _log_odds(p: np.ndarray) -> np.ndarray:
    return logit(np.clip(p, _SATURATED**3, 1 - _SATURATED))


def _logits(scores: np.ndarray, probabilities: bool) -> np.ndarray:
    """Class scores of any usual kind as logits of two classes or more."""
    if scores.shape[1] == 1:
        return np.hstack([np.zeros_like(scores), _log_odds(scores) if probabilities else scores])
    return np.log(np.maximum(scores, 1e-30)) if probabilities else scores

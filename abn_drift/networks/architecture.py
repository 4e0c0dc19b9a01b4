"""The networks' layers and wiring, written once for every framework.

An architecture lists its layers and wires them through `Ops`, the few operations that a backend
supplies. Weights travel between backends as NumPy arrays named `<layer>.<part>`. A convolution has the
parts `kernel`, of shape (outputs, inputs, height, width), and `bias`. A batch norm has `scale`,
`shift`, `mean` and `variance`.

Saved detectors hold only sizes and weights, so the wiring and the layers' names must not change.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

Tensor = Any
Weights = dict[str, np.ndarray]

# The longest side of an attention map. Each of its cells is tested, so it must stay small.
MAX_MAP = 16
# PyTorch's defaults for batch norm. Keras has others, so both backends are given these.
NORM_EPSILON = 1e-5
NORM_MOMENTUM = 0.1
# An initial kernel's variance, times its fan-in: He's value for a hidden layer, and that of
# PyTorch's default for a layer that gives logits.
_HIDDEN_GAIN = 2
_OUTPUT_GAIN = 1 / 3


class Layer(NamedTuple):
    """One convolution, with the batch norm or the bias that follows it.

    Attributes
    ----------
    inputs, outputs : int
        The numbers of channels.
    kernel : int
        The kernel's side. With 0 there is no convolution, and the layer only standardises.
    stride : int
    norm : bool
        Whether a batch norm follows. If not, the convolution has a bias.
    """

    inputs: int
    outputs: int
    kernel: int = 3
    stride: int = 1
    norm: bool = True


class Ops(Protocol):
    """The operations that a backend supplies, on 4-D tensors in its own layout."""

    def layer(self, name: str, x: Tensor, relu: bool = False, add: Tensor = None) -> Tensor:
        """Apply the named layer, then add `add`, then rectify."""

    def attend(self, features: Tensor, map_logits: Tensor) -> Tensor:
        """Return `features * (1 + sigmoid(map_logits))`."""

    def pool(self, x: Tensor) -> Tensor:
        """Average over the frame, leaving a 1x1 map."""

    def evidence(self, activation: Tensor, logits: Tensor) -> Tensor:
        """Sum the classes' activations into one channel.

        Each class is weighted by its probability, less the mean probability.
        """


class Wired(NamedTuple):
    """The tensors that an architecture gives, in the backend's layout.

    Attributes
    ----------
    logits : list of tensors
        A 1x1 map of class logits for each cross-entropy of the loss.
    map : tensor
        The attention map, as log-odds.
    early : list of tensors
        The outputs of the early layers.
    embedding : tensor
        The pooled features that the last logits are computed from.
    """

    logits: list[Tensor]
    map: Tensor
    early: list[Tensor]
    embedding: Tensor


@dataclass(frozen=True)
class Architecture:
    """A network for inputs of one shape, without its weights.

    Attributes
    ----------
    height, width, channels : int
        The shape of one input.
    classes : int
    tied : bool
        Whether the map is the class activation. `ResNet14` explains this.
    """

    height: int
    width: int
    channels: int
    classes: int
    tied: bool = False

    def sizes(self) -> dict[str, int]:
        """Return the arguments that rebuild this architecture, as a save holds them."""
        sizes = {name: getattr(self, name) for name in ("height", "width", "channels", "classes")}
        if self.tied:
            sizes["tied"] = self.tied
        return sizes

    def layers(self) -> dict[str, Layer]:
        """Return every layer that has weights, by name."""
        raise NotImplementedError

    def wire(self, ops: Ops, x: Tensor) -> Wired:
        """Pass the batch `x` through the layers, with a backend's operations."""
        raise NotImplementedError

    def initial_weights(self, seed: int) -> Weights:
        """Draw normal kernels and set neutral batch norms, the same on every backend."""
        rng = np.random.default_rng(seed)
        return {
            f"{name}.{part}": values.astype(np.float32)
            for name, layer in self.layers().items()
            for part, values in _initial_parts(layer, rng).items()
        }

    def fold(self, weights: Weights) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Fold each batch norm into its convolution, for inference.

        Returns
        -------
        folded : dict
            Each layer's multiplier and bias. The multiplier is a kernel or, for a layer that only
            standardises, one factor for each channel.
        """
        folded = {}
        for name, layer in self.layers().items():
            if layer.norm:
                kernel = weights.get(f"{name}.kernel")
                deviation = np.sqrt(weights[f"{name}.variance"] + np.float32(NORM_EPSILON))
                factor = weights.get(f"{name}.scale", 1) / deviation
                bias = weights.get(f"{name}.shift", 0) - factor * weights[f"{name}.mean"]
                multiplier = factor if kernel is None else kernel * factor[:, None, None, None]
            else:
                multiplier = weights[f"{name}.kernel"]
                bias = weights[f"{name}.bias"]
            folded[name] = (np.array(multiplier, np.float32), np.array(bias, np.float32))
        return folded


class ResNet14(Architecture):
    """The Attention Branch Network of Fukui et al. (2019), in its ResNet-14 form.

    Images over 32 pixels a side first pass through as many stride-2 convolutions as keep the map
    within 16x16.

    As published, the map is a learnt mix of the classes' channels, which can take either sign. A
    `tied` map is the class activation of what the attention branch predicts, and so is high on the
    evidence for that class.
    """

    @property
    def halvings(self) -> int:
        """The number of times that the stem halves an image. The middle stage halves it once more."""
        halvings = 0
        side = max(self.height, self.width)
        while side > 2 * MAX_MAP:
            side = math.ceil(side / 2)
            halvings += 1
        return halvings

    @property
    def stem(self) -> list[str]:
        """The names of the convolutions before the first residual stage."""
        return [f"stem{i}" for i in range(max(self.halvings, 1))]

    def layers(self) -> dict[str, Layer]:
        layers = {"pixels": Layer(self.channels, self.channels, kernel=0)}
        inputs = self.channels
        for name in self.stem:
            layers[name] = Layer(inputs, 16, stride=2 if self.halvings else 1)
            inputs = 16
        return {
            **layers,
            **_stage_layers("low", 16, 16, stride=1),
            **_stage_layers("middle", 16, 32, stride=2),
            **_stage_layers("attention", 32, 64, stride=1),
            "attention_norm": Layer(64, 64, kernel=0),
            "attention_classes": Layer(64, self.classes, kernel=1),
            "attention_map": Layer(1, 1, kernel=0) if self.tied else Layer(self.classes, 1),
            "attention_logits": Layer(self.classes, self.classes, kernel=1, norm=False),
            **_stage_layers("perception", 32, 64, stride=2),
            "perception_logits": Layer(64, self.classes, kernel=1, norm=False),
        }

    def wire(self, ops: Ops, x: Tensor) -> Wired:
        # The feature extractor.
        x = ops.layer("pixels", x)
        stem = []
        for name in self.stem:
            x = ops.layer(name, x, relu=True)
            stem.append(x)
        low = _stage(ops, "low", x, project=False)
        features = _stage(ops, "middle", low)

        # The attention branch.
        trunk = ops.layer("attention_norm", _stage(ops, "attention", features))
        trunk = ops.layer("attention_classes", trunk, relu=True)
        logits, map_logits = self._attention(ops, trunk)

        # The perception branch.
        embedding = ops.pool(_stage(ops, "perception", ops.attend(features, map_logits)))
        logits.append(ops.layer("perception_logits", embedding))
        return Wired(logits, map_logits, [stem[0], low, features], embedding)

    def _attention(self, ops: Ops, trunk: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the attention branch's sets of class logits, and its map as log-odds."""
        if self.tied:
            _, logits, map_logits = _tied_attention(ops, trunk)
        else:
            logits = ops.layer("attention_logits", ops.pool(trunk))
            map_logits = ops.layer("attention_map", trunk)
        return [logits], map_logits


class TrainingResNet14(ResNet14):
    """A tied `ResNet14` as it is trained, with the same weights.

    A third cross-entropy, of the class activation pooled under the map, sharpens the map. No gradient
    passes through the map itself, since that costs five points of accuracy on CIFAR-10. The backend
    must supply two more operations, `detached` and `pool_under`.
    """

    def _attention(self, ops: Any, trunk: Tensor) -> tuple[list[Tensor], Tensor]:
        activation, logits, map_logits = _tied_attention(ops, trunk)
        map_logits = ops.detached(map_logits)
        return [logits, ops.pool_under(activation, map_logits)], map_logits


class Branch(Architecture):
    """An attention branch whose input is the feature map of a user's model.

    Its `map` is the class activation, with one channel for each class.
    """

    # The branch's own width. Rarer classes share the last output.
    MAX_CLASSES = 64

    def layers(self) -> dict[str, Layer]:
        return {
            "features": Layer(self.channels, self.channels, kernel=0),
            "reduce": Layer(self.channels, 64, kernel=1),
            "mix": Layer(64, 64),
            "activation": Layer(64, self.classes, kernel=1, norm=False),
        }

    def wire(self, ops: Ops, x: Tensor) -> Wired:
        reduced = ops.layer("reduce", ops.layer("features", x), relu=True)
        hidden = ops.layer("mix", reduced, relu=True, add=reduced)
        activation = ops.layer("activation", hidden)
        return Wired([ops.pool(activation)], activation, [], ops.pool(hidden))


def _initial_parts(layer: Layer, rng: np.random.Generator) -> Weights:
    zeros = np.zeros(layer.outputs)
    ones = np.ones(layer.outputs)
    if not layer.kernel:
        return {"mean": zeros, "variance": ones}
    shape = (layer.outputs, layer.inputs, layer.kernel, layer.kernel)
    gain = _HIDDEN_GAIN if layer.norm else _OUTPUT_GAIN
    kernel = rng.normal(0, np.sqrt(gain / np.prod(shape[1:])), shape)
    if layer.norm:
        return {"mean": zeros, "variance": ones, "kernel": kernel, "scale": ones, "shift": zeros}
    return {"bias": zeros, "kernel": kernel}


def _tied_attention(ops: Ops, trunk: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each class's activation, the class logits, and the map as log-odds."""
    activation = ops.layer("attention_logits", trunk)
    logits = ops.pool(activation)
    return activation, logits, ops.layer("attention_map", ops.evidence(activation, logits))


def _stage_layers(name: str, inputs: int, outputs: int, stride: int) -> dict[str, Layer]:
    """List the layers that `_stage` wires."""
    layers = {f"{name}0": Layer(inputs, outputs, stride=stride)}
    layers.update({f"{name}{i}": Layer(outputs, outputs) for i in (1, 2, 3)})
    if inputs != outputs:
        layers[f"{name}_skip"] = Layer(inputs, outputs, kernel=1, stride=stride)
    return layers


def _stage(ops: Ops, name: str, x: Tensor, project: bool = True) -> Tensor:
    """Apply two basic residual blocks. With `project`, the first one's shortcut is a convolution."""
    shortcut = ops.layer(f"{name}_skip", x) if project else x
    x = ops.layer(f"{name}0", x, relu=True)
    first_block = ops.layer(f"{name}1", x, relu=True, add=shortcut)
    x = ops.layer(f"{name}2", first_block, relu=True)
    return ops.layer(f"{name}3", x, relu=True, add=first_block)

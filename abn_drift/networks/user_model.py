"""A user's model, of any task and runtime."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from ..pickling import reduced
from ..state import State
from . import backends, heads, taps, tasks
from .adapters import adapter_for
from .architecture import Architecture, Branch, Weights
from .heads import Head
from .hub import HubModel
from .inputs import InputFormat, find_input_format
from .maps import class_activation, salience, shrunk, smoothed, standardised
from .named_outputs import of_each_image
from .outputs import Outputs, Response
from .processor import Resizer
from .traces import Traces

# The embedding of a user's own ABN is the mean of this many of its feature map's channels.
_ABN_EMBEDDING_WIDTH = 128


class UserModel:
    """Runs a user's model, and reads its outputs and inner layers.

    Before the first run, `configure` must find out how the model takes images and what it returns. A
    classifier then gets an attention branch through `attach`. Both write their results into `plan`.

    No gradient passes through the model. Its map is the salience of its own features, to which a
    classifier adds the class activation of its branch.

    Parameters
    ----------
    model : object
        Anything that `adapters.adapter_for` takes.
    plan : dict
        Empty for a new model. It is saved as it is, and may hold these keys:

        - "resizer": the arguments of a `Resizer`, for a model that came as an `OnnxModel`;
        - "feeding", "head" and "taps": the fields of its `InputFormat`, its `Head` and each `Tap`;
        - "branch" and "weights": the sizes and weights of its attention branch;
        - "activation_only": if true, the map is the branch's class activation alone, with no
          salience and no smoothing.
    device : str or None

    Attributes
    ----------
    backend : str
    model : object
        The model that is run: a copy of a PyTorch model, the Keras model, or an ONNX session.
    processor : images.spec.Processor or None
        The preprocessing that the model brings with it.
    head : Head
        How its outputs are read. It exists once `configure` has run.
    """

    def __init__(self, model: Any, plan: State, device: Any) -> None:
        self.plan = plan
        self.device = device
        self._adapter = adapter_for(model, device)
        self.backend = self._adapter.backend
        self.model = self._adapter.model
        if self._adapter.resizer:
            plan["resizer"] = self._adapter.resizer
        self.processor: Any = self._adapter.processor
        if plan.get("resizer"):
            self.processor = Resizer(**plan["resizer"])
        self._branch: Callable[[np.ndarray], Outputs] | None = None
        if "taps" in plan:
            self._connect()
        if "branch" in plan:
            self._connect_branch()

    @classmethod
    def restore(cls, state: State, model: Any, device: Any) -> UserModel:
        """Rebuild a user's model from what its `state` and `own_model` returned."""
        if state["named"]:
            model = HubModel.restore(state["named"])
        return cls(model, state["plan"], device)

    def state(self) -> State:
        """Return what can be saved as plain values and arrays: the plan, and a whole hub model."""
        return {"plan": self.plan, "named": self._adapter.state()}

    def own_model(self) -> Any:
        """Return the model as it was fitted, on no GPU, or None if `state` holds it."""
        return self._adapter.portable()

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(UserModel.restore, self.state(), self.own_model(), self.device)

    @property
    def names(self) -> list[str]:
        """The names of the model's classes or outputs, or an empty list if it has none that fit."""
        names = _declared_names(self.model)
        is_width_known = self.head.width > 0
        if is_width_known and len(names) != self.head.width:
            return []
        return names

    @property
    def needs_branch(self) -> bool:
        """Whether an attention branch should be trained for this model, and has not been yet.

        A branch needs classes to learn, a feature map to learn from, and a framework to learn in.
        """
        if self.head.is_abn or self._branch is not None:
            return False
        if self.backend not in backends.FRAMEWORKS:
            return False
        return self.head.task == heads.CLASSIFICATION and self._has_feature_map

    @property
    def input_size(self) -> tuple[int, ...]:
        """The height and width of the model's input, or an empty tuple before `configure`."""
        if "taps" not in self.plan:
            return ()
        return self._input_format.height, self._input_format.width

    @property
    def gives(self) -> set[str]:
        """The model's task and its readable parts, by the names that families of signals require."""
        parts = {self.head.task}
        if self.head.task in (heads.CLASSIFICATION, heads.MULTILABEL):
            parts.add("scores")
        if self._has_feature_map:
            parts |= {"map", "evidence", "embedding", "layers"}
        has_branch = self.head.is_abn or self._branch is not None
        if has_branch or self.needs_branch:
            parts |= {"attention", "map", "evidence"}
        return parts

    @property
    def _has_feature_map(self) -> bool:
        return bool(self.plan["taps"])

    def configure(self, x: np.ndarray, task: str | None, output: Any, layer: str | None) -> None:
        """Find out, by running it, how the model takes images, what it returns and where to read it.

        Parameters
        ----------
        x : ndarray of shape (n, height, width, channels)
            A few of the reference's images, as the model is to get them.
        task, output, layer
            The user's arguments of these names, or None.
        """
        input_format, traces = find_input_format(self._adapter, x)
        size = (input_format.height, input_format.width)
        if not task and output is None:
            task = tasks.of_config(self.model)
        head = tasks.find_head(
            traces.reference.outputs,
            traces.noise.outputs,
            task=task,
            output=output,
            size=size,
            channel_axis=input_format.channel_axis or self._adapter.channel_axis,
            named_classes=getattr(getattr(self.model, "config", None), "num_labels", 0),
        )
        shapes = _readable_shapes(traces, head)
        chosen = taps.choose(shapes, size, self._adapter.channel_axis, layer, head.has_decoder)
        self.plan.update(feeding=asdict(input_format), head=asdict(head), taps=chosen)
        self._connect()

    def attach(self, branch: Architecture, weights: Weights) -> None:
        """Give the model an attention branch that was trained on its feature map."""
        self.plan.update(branch=branch.sizes(), weights=weights)
        self._connect_branch()

    def _connect(self) -> None:
        """Prepare to run the model as the plan says."""
        self.head = Head(**self.plan["head"])
        self._input_format = InputFormat(**self.plan["feeding"])
        chosen = [taps.Tap(name, tuple(shape), *rest) for name, shape, *rest in self.plan["taps"]]
        self._run = self._adapter.runner(
            chosen, self._input_format.shape, self._input_format.as_list
        )

    def _connect_branch(self) -> None:
        architecture = Branch(**self.plan["branch"])
        backend = backends.load(self.backend)
        self._branch = backend.Runner(architecture, self.plan["weights"], self.device)

    def raw_response(self, x: np.ndarray) -> Response:
        """Run the model alone on images of shape (n, height, width, channels).

        The response holds the model's outputs, its early layers' moments and its feature map, shrunk
        to at most 16x16. Calling this object adds what is computed from that feature map.
        """
        responses = []
        for inputs in self._input_format.batches(x):
            outputs, tapped = self._run(inputs)
            response = self.head(outputs, (x.shape[1], x.shape[2]))
            response = response._replace(outputs=of_each_image(outputs, len(inputs)))
            if tapped:
                *early, features = tapped
                response = response._replace(
                    early=np.concatenate(early, axis=2), features=shrunk(features)
                )
            responses.append(response)
        return Response.joined(responses, len(x))

    def __call__(self, x: np.ndarray) -> Response:
        """Run the model as `raw_response` does, and add a map and an embedding from its feature map."""
        response = self.raw_response(x)
        features = response.features
        if features is None:
            return response
        if self.head.is_abn:
            return response._replace(embedding=features.mean((1, 2))[:, :_ABN_EMBEDDING_WIDTH])
        if self._branch is not None:
            return self._with_branch(response, self._branch(features))
        if response.embedding is None:
            response = response._replace(embedding=heads.narrowed(features.mean((1, 2))))
        return response._replace(map=smoothed(salience(features)))

    def _with_branch(self, response: Response, branch: Outputs) -> Response:
        (logits,) = branch.logits
        maps = standardised(class_activation(branch.map, logits))
        if not self.plan.get("activation_only"):
            maps = smoothed(maps + salience(response.features))
        return response._replace(attention=logits, map=maps, embedding=branch.embedding)


def _declared_names(model: Any) -> list[str]:
    """Read the `id2label` of a `transformers` config, or else the model's attribute `names`."""
    config = getattr(model, "config", None)
    names = getattr(config, "id2label", None) or getattr(model, "names", None)
    if isinstance(names, (list, tuple)):
        return [str(name) for name in names]
    if isinstance(names, Mapping) and all(isinstance(index, int) for index in names):
        count = max(names, default=-1) + 1
        return [str(names.get(index, f"class {index}")) for index in range(count)]
    return []


def _readable_shapes(traces: Traces, head: Head) -> dict[str, taps.Shape]:
    """Return the layers that may be tapped, without those that only look like a grid of tokens."""
    outputs = [traces.reference.outputs[name] for name in head.outputs or ()]
    first = outputs[0]
    has_queries = len(outputs) == 2  # Each query's classes, and its box or mask.
    shapes = taps.readable(traces, queries=first.shape[1] if has_queries else 0)
    if head.task != heads.EMBEDDING and first.ndim == 3:  # A mask's rows, or boxes, are not tokens.
        return {name: shape for name, shape in shapes.items() if shape != first.shape[1:]}
    return shapes

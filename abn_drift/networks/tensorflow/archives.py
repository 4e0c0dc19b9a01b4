"""Converts a Keras model to and from the bytes of a `.keras` file."""

from __future__ import annotations

import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ...overrides import overridden
from ..archive import Archive

_PACKAGES = ("keras", "tf_keras")
# The attributes in which a `Lambda` of either package may keep a function.
_LAMBDA_ATTRIBUTES = ("function", "_function", "_output_shape")


def named_layers(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every layer with its name. One in a nested model is named like "outer/inner"."""
    for layer in getattr(model, "layers", []):
        yield prefix + layer.name, layer
        yield from named_layers(layer, f"{prefix}{layer.name}/")


def to_archive(model: Any) -> Archive:
    """Save a model as a file that holds no code. The user's code goes into the archive's `custom`.

    Keras would store a `Lambda`'s bytecode without the names that it uses. So for the length of the
    save, each such function is replaced by one that Keras stores by name.
    """
    package = next(name for name in map(_package_of, type(model).__mro__) if name in _PACKAGES)
    keras = import_module(package)
    layers = list(dict.fromkeys(layer for _, layer in named_layers(model)))
    custom = _custom_objects(keras, model, layers)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as overrides:
        for index, layer in enumerate(layers):
            for attribute, function in _lambda_functions(keras, layer).items():
                name = f"lambda_{index}_{attribute}"
                custom[name] = function
                stand_in = _stored_by_name(function, name, package)
                overrides.enter_context(overridden(vars(layer), {attribute: stand_in}))
            if type(layer).__name__ == "SlicingOpLambda":
                for node in layer.inbound_nodes:
                    arguments = _without_ellipsis(*node.call_args)
                    overrides.enter_context(overridden(vars(node), arguments))
        path = Path(folder, "model.keras")
        model.save(str(path))
        return Archive(package, _without_training_settings(path), custom or None)


def from_archive(archive: Archive) -> Any:
    """Load the model that `to_archive` saved."""
    # The name comes from a save, so only a known package may be imported.
    keras = import_module(_PACKAGES[_PACKAGES.index(archive.package)])
    if not zipfile.is_zipfile(io.BytesIO(archive.data)):  # tf_keras would try it as other formats.
        raise ValueError("Expected a .keras file, got another kind. Restore the folder.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        path.write_bytes(archive.data)
        return keras.models.load_model(str(path), custom_objects=archive.custom, compile=False)


def _package_of(item: Any) -> str:
    return str(getattr(item, "__module__", "")).partition(".")[0]


def _custom_objects(keras: Any, model: Any, layers: list[Any]) -> dict[str, Any]:
    """Collect the model's classes and activations that Keras could not find by their names."""
    registered = keras.utils.get_custom_objects().values()
    classes = [type(model), *map(type, layers)]
    activations: list[Any] = [getattr(layer, "activation", None) for layer in layers]
    custom = {}
    for item in [*classes, *activations]:
        if not hasattr(item, "__name__") or _package_of(item) in _PACKAGES:
            continue
        if item not in registered:
            custom[item.__name__] = item
    return custom


def _lambda_functions(keras: Any, layer: Any) -> dict[str, Callable[..., Any]]:
    """Return a `Lambda`'s functions by their attributes. Any other layer has none."""
    if not isinstance(layer, keras.layers.Lambda):
        return {}
    attributes = vars(layer)
    return {key: attributes[key] for key in _LAMBDA_ATTRIBUTES if callable(attributes.get(key))}


def _stored_by_name(function: Callable[..., Any], name: str, package: str) -> Callable[..., Any]:
    """Wrap a function in one that the package saves as `name`, and not as bytecode."""

    def named(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords)

    # tf_keras stores any plain function as bytecode, and Keras 3 names nothing but a plain function.
    stand_in: Any = partial(named) if package == "tf_keras" else named
    stand_in.__name__ = name
    stand_in.__module__ = "builtins"
    return stand_in


def _without_ellipsis(x: Any, index: Any = None, *rest: Any) -> dict[str, Any]:
    """Return the attributes to override on a slicing node, so that its index has no `...`.

    tf_keras cannot save an index like that of `x[..., ::-1]`, which its own `preprocess_input` has.
    """
    if not isinstance(index, (list, tuple)) or not any(item is ... for item in index):
        return {}
    indexed_axes = [item for item in index if item is not None and item is not ...]
    whole_axis = {"start": None, "stop": None, "step": None}
    spelt_out = []
    for item in index:
        if item is ...:
            spelt_out.extend([whole_axis] * (len(x.shape) - len(indexed_axes)))
        else:
            spelt_out.append(item)
    return {"call_args": (x, spelt_out, *rest)}


def _without_training_settings(path: Path) -> bytes:
    """Return a `.keras` file without its compile settings, whose losses can name any function."""

    def pruned(node: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in node.items() if key != "compile_config"}

    result = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if name == "config.json":
                data = json.dumps(json.loads(data, object_hook=pruned)).encode()
            new.writestr(name, data)
    return result.getvalue()

"""What may load without `allow_pickle`: arrays, names that this process knows, and plain Keras layers."""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from .config import ARRAYS, FUNCTIONS, SIGNED, archive_bytes, is_handwritten
from .folder import Field, is_inside, strings

_ARRAYS = {(key,) for key in SIGNED}
_FUNCTIONS = {("reg_loss_fn",), ("preprocess_fn", "src"), ("preprocess_fn", "preprocess_batch_fn")}
_FUNCTIONS |= {(key,) for key in FUNCTIONS}
_MODELS = {("model",), ("preprocess_fn", "model")}
# The host's schema, or ours, takes these as they are.
_WORDS = {("name",), ("digest",), ("framework",), ("meta", "version")}
_WORDS |= {("preprocess_fn", "device"), ("preprocess_fn", "dtype")}
# In a hand-written config, these are also read as they are, or as arrays, images, ONNX or a named model.
_ARGUMENTS = {(key,) for key in (*ARRAYS, "model", "backend", "device", "data_type", "subfolders")}
_ARGUMENTS |= {
    (key,) for key in ("task", "output", "layer", "signals", "correction", "alternative")
}
_PLAIN_TABLES = [("update_x_ref",), ("preprocess_fn", "kwargs")]

# Keras's subpackages whose classes only compute, and such classes from the others.
_KERAS_PACKAGES = {
    *("activation", "activations", "attention", "convolutional", "merging", "normalization"),
    *("pooling", "regularization", "reshaping", "rnn", "image_preprocessing"),
}
_KERAS_CLASSES = {
    *("Sequential", "Functional", "Model", "InputLayer", "Dense", "EinsumDense", "Embedding"),
    *("Activation", "Identity", "Masking", "Rescaling", "Normalization", "SlicingOpLambda"),
    *("Resizing", "CenterCrop", "RandomBrightness", "RandomContrast", "RandomCrop", "RandomFlip"),
    *("RandomRotation", "RandomTranslation", "RandomZoom"),
    *("DTypePolicy", "FloatDTypePolicy", "Policy", "TensorShape"),
    *("__keras_tensor__", "__tuple__", "__numpy__", "__tensor__", "__slice__", "__ellipsis__"),
}
# What tf_keras records for arithmetic on a layer's output.
_TF_FUNCTIONS = (
    r"(math|nn|linalg|__operators__)\.\w+|cast|concat|reshape|(compat\.v1\.)?(transpose|squeeze)"
)


def require_data_only(config: dict[str, Any], folder: Path) -> None:
    """`folder` is a private copy of the save, and its Keras files lose their training settings."""
    for field, text in strings(config):
        if is_handwritten(config) and field in _ARGUMENTS and Path(text).suffix != ".dill":
            continue
        if stranger := _stranger(field, text, folder):
            raise ValueError(
                f"Expected a detector that holds only data, but '{'.'.join(field)}' has {stranger}, "
                "which could run code. If you trust the folder, pass allow_pickle=True."
            )


def _stranger(field: Field, text: str, folder: Path) -> str | None:
    """What is not on the list, if anything."""
    if field[:-1] in _MODELS and field[-1] == "src" and is_inside(text):
        path = folder / text / "model.h5"
        return next(_h5_strangers(path), None) if path.is_file() else None
    if (
        field == ("initial_diffs",)
        and is_inside(text)
        and text.endswith((".npy", ".keras", ".onnx"))
    ):
        return next(_archive_strangers(archive_bytes(folder / text)), None)
    is_allowed = (
        field in _WORDS
        or any(field[: len(table)] == table for table in _PLAIN_TABLES)
        or (field in _ARRAYS and is_inside(text) and text.endswith(".npy"))
        or (field in _FUNCTIONS and text.startswith("@") and not (folder / text).exists())
        or (field[:-1] in _MODELS and (field[-1], text) == ("flavour", "tensorflow"))
    )
    return None if is_allowed else repr(text)


def _h5_strangers(path: Path) -> Iterator[str]:
    import h5py

    with h5py.File(path, "r+") as file:
        file.attrs.pop("training_config", None)  # Losses and metrics can name any function.
        yield from _keras_strangers(file, json.loads(file.attrs["model_config"]))


def _archive_strangers(data: bytes) -> Iterator[str]:
    """Keras reads only a zip file, and anything else is ONNX, which only computes."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    import h5py

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sorted(archive.namelist()) != ["config.json", "metadata.json", "model.weights.h5"]:
            yield "files beside its layers and weights"
        with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as weights:
            yield from _keras_strangers(weights, json.loads(archive.read("config.json")))


def _keras_strangers(file: Any, model: Any) -> Iterator[str]:
    import h5py

    def outside(group: Any) -> bool:
        """Whether it refers to other files. The host's dependencies would follow the reference."""
        return any(
            not isinstance(group.get(name, getlink=True), h5py.HardLink)
            or (
                outside(item) if isinstance(item := group[name], h5py.Group) else _is_external(item)
            )
            for name in group
        )

    if outside(file):
        yield "a reference to another file"
    for node in _objects(model):
        if not _is_plain_keras(node):
            yield f"a Keras {node['class_name']}"


def _is_external(dataset: Any) -> bool:
    return bool(dataset.external or dataset.is_virtual)


def _objects(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and "class_name" in node:
        yield node
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from _objects(child)


def _is_plain_keras(node: dict[str, Any]) -> bool:
    """A class that the user's own code has registered is theirs to trust."""
    import tensorflow as tf

    keras, name, config = tf.keras, str(node["class_name"]), node.get("config")
    registered = keras.utils.get_custom_objects()
    if (str(config) if name == "function" else node.get("registered_name") or name) in registered:
        return True
    if not re.fullmatch(r"(tf_)?keras(\.\w+)*", node.get("module") or "keras"):
        return False
    if name == "TFOpLambda":
        return bool(re.fullmatch(_TF_FUNCTIONS, str((config or {}).get("function"))))
    if re.fullmatch(r"keras\.src\.ops\.(numpy|nn|math|image)", node.get("module") or ""):
        return isinstance(
            getattr(import_module(node["module"]), name, None), type
        )  # As in `x / 255`.
    layer = getattr(keras.layers, name, None)
    weights = (keras.initializers, keras.regularizers, keras.constraints)
    return (
        name in _KERAS_CLASSES
        or (isinstance(layer, type) and bool(_KERAS_PACKAGES & set(layer.__module__.split("."))))
        or any(isinstance(getattr(package, name, None), type) for package in weights)
    )

"""What may load without `allow_pickle`: arrays, names that this process knows, and plain Keras layers.

Any string in a config could name a file that alibi-detect would unpickle. So each string must lie in a field
that is known to be harmless, or name a file whose content is checked here.
"""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from .config import ARRAYS, FUNCTIONS, PACKED_FIELDS, archive_bytes, is_handwritten
from .folder import Field, is_inside, strings


def _top_level(*keys: str) -> set[Field]:
    return {(key,) for key in keys}


_ARRAY_FIELDS = _top_level(*PACKED_FIELDS)
_FUNCTION_FIELDS = {
    *_top_level("reg_loss_fn", *FUNCTIONS),
    ("preprocess_fn", "src"),
    ("preprocess_fn", "preprocess_batch_fn"),
}
_MODEL_TABLES = {("model",), ("preprocess_fn", "model")}
# Texts in these fields, and anywhere in these tables, are taken as they are and name no file.
_TEXT_FIELDS = {
    *_top_level("name", "digest", "framework", "written_by"),
    ("meta", "version"),
    ("preprocess_fn", "device"),
    ("preprocess_fn", "dtype"),
}
_TEXT_TABLES = [("update_x_ref",), ("preprocess_fn", "kwargs")]
# In a hand-written config these fields are harmless too, unless they name a pickle. They are taken as they
# are, or name arrays, images, an ONNX file or a model of a hub.
_ARGUMENT_FIELDS = _top_level(
    *ARRAYS,
    *("model", "backend", "device", "data_type", "subfolders"),
    *("task", "output", "layer", "signals", "correction", "alternative"),
)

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


class UntrustedSaveError(ValueError):
    """A save could run code, and was loaded without `allow_pickle`."""


def require_data_only(config: dict[str, Any], folder: Path) -> None:
    """Raise a `ValueError` if loading a save could run code that it holds or names.

    `folder` must be a private copy of the save, since the training settings are removed from its Keras files.
    """
    for field, text in strings(config):
        is_argument = is_handwritten(config) and field in _ARGUMENT_FIELDS
        if is_argument and Path(text).suffix != ".dill":
            continue
        if unsafe := next(_unsafe_in_field(field, text, folder), None):
            if _is_quoted_value(text):
                raise ValueError(
                    f"Expected a number, true or false as {'.'.join(field)}, got the text {text!r}. "
                    "Remove the quotes."
                )
            raise UntrustedSaveError(
                f"Expected a detector that holds only data, but '{'.'.join(field)}' has {unsafe}, "
                "which could run code. If you trust the folder, pass allow_pickle=True."
            )


def _is_quoted_value(text: str) -> bool:
    """Return whether a text is a number or a boolean, which the user may have quoted by mistake."""
    return bool(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?|true|false", text, re.IGNORECASE))


def _unsafe_in_field(field: Field, text: str, folder: Path) -> Iterator[str]:
    """Describe each thing in one text of a config, or in the model that it names, that is not allowed."""
    names_model_folder = field[:-1] in _MODEL_TABLES and field[-1] == "src"
    names_archive = field == ("initial_diffs",) and text.endswith((".npy", ".keras", ".onnx"))
    if names_model_folder and is_inside(text):
        path = folder / text / "model.h5"
        if path.is_file():
            yield from _unsafe_in_h5(path)
    elif names_archive and is_inside(text):
        yield from unsafe_in_archive(archive_bytes(folder / text))
    elif not _is_allowed_text(field, text, folder):
        yield repr(text)


def _is_allowed_text(field: Field, text: str, folder: Path) -> bool:
    """Return whether a text, which names no model's file, is harmless in its field."""
    if field in _TEXT_FIELDS or any(field[: len(table)] == table for table in _TEXT_TABLES):
        return True
    if field in _ARRAY_FIELDS:
        return is_inside(text) and text.endswith(".npy")
    if field in _FUNCTION_FIELDS:  # It must be a name in the registry, and not also a file's.
        return text.startswith("@") and not (folder / text).exists()
    if field[:-1] in _MODEL_TABLES:  # Models of the other flavours are pickles.
        return field[-1] == "flavour" and text == "tensorflow"
    return False


def _unsafe_in_h5(path: Path) -> Iterator[str]:
    """Describe what is not allowed in a Keras .h5 file, and remove its training settings."""
    import h5py

    with h5py.File(path, "r+") as file:
        file.attrs.pop("training_config", None)  # Losses and metrics can name any function.
        yield from _unsafe_in_keras(file, json.loads(file.attrs["model_config"]))


def unsafe_in_archive(data: bytes) -> Iterator[str]:
    """Describe what is not allowed in the bytes of a .keras or .onnx file.

    Keras reads only a zip file. Anything else is ONNX, which only computes.
    """
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    import h5py

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sorted(archive.namelist()) != ["config.json", "metadata.json", "model.weights.h5"]:
            yield "files beside its layers and weights"
        with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as weights:
            yield from _unsafe_in_keras(weights, json.loads(archive.read("config.json")))


def _unsafe_in_keras(weights: Any, model_config: Any) -> Iterator[str]:
    if _refers_to_other_files(weights):
        yield "a reference to another file"
    for node in _keras_objects(model_config):
        if not _is_plain_keras(node):
            yield f"a Keras {node['class_name']}"


def _refers_to_other_files(group: Any) -> bool:
    """Return whether an HDF5 group has a link or a data set that a reader would follow elsewhere."""
    import h5py

    for name in group:
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            return True
        item = group[name]
        if isinstance(item, h5py.Group):
            if _refers_to_other_files(item):
                return True
        elif item.external or item.is_virtual:
            return True
    return False


def _keras_objects(node: Any) -> Iterator[dict[str, Any]]:
    """Yield every object that a Keras config would have built, however deeply it is nested."""
    if isinstance(node, dict):
        if "class_name" in node:
            yield node
        for child in node.values():
            yield from _keras_objects(child)
    elif isinstance(node, list):
        for child in node:
            yield from _keras_objects(child)


def _is_plain_keras(node: dict[str, Any]) -> bool:
    """Return whether a Keras object only computes, or is one that this process has registered itself."""
    import tensorflow as tf

    name = str(node["class_name"])
    module = node.get("module") or "keras"
    config = node.get("config")
    registered_name = str(config) if name == "function" else node.get("registered_name") or name
    if registered_name in tf.keras.utils.get_custom_objects():
        return True
    if not re.fullmatch(r"(tf_)?keras(\.\w+)*", module):
        return False
    if name == "TFOpLambda":
        function = str((config or {}).get("function"))
        return bool(re.fullmatch(_TF_FUNCTIONS, function))
    if re.fullmatch(r"keras\.src\.ops\.(numpy|nn|math|image)", module):  # As for `x / 255`.
        return _has_class(import_module(module), name)
    return _is_listed_class(tf.keras, name)


def _is_listed_class(keras: Any, name: str) -> bool:
    """Return whether `name` is a stock Keras layer that only computes, or a class that sets weights."""
    if name in _KERAS_CLASSES:
        return True
    if _has_class(keras.layers, name):
        packages = getattr(keras.layers, name).__module__.split(".")
        if _KERAS_PACKAGES.intersection(packages):
            return True
    weight_packages = (keras.initializers, keras.regularizers, keras.constraints)
    return any(_has_class(package, name) for package in weight_packages)


def _has_class(module: Any, name: str) -> bool:
    return isinstance(getattr(module, name, None), type)

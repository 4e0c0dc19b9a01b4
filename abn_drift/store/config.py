"""A detector as an alibi-detect config. docs/saving.md describes the format.

alibi-detect writes a field to a file only if it knows the field's name, so some names carry other things:

- `x_ref` holds the references, and `c_ref` the encoder with all else that was fitted;
- `reg_loss_fn` holds the `preprocess_batch_fn` or the `transform`;
- `initial_diffs` holds the file of a Keras or ONNX model, and `dataset` the user's code that it names.
"""

from __future__ import annotations

import copy
import hashlib
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from ..cautions import caution
from ..images.preprocess import Preprocess
from ..networks import backends
from ..networks.archive import Archive
from ..online.stream import Stream
from ..reference.detector import Detector
from ..reference.settings import Settings
from ..state import State, pack, unpack
from . import canary, encoders, schema
from .migrations import format1, format2

Config = dict[str, Any]

# The fields that hold the packed references and the packed encoder. The config's digest covers them.
PACKED_FIELDS = ("x_ref", "c_ref")
# The field that holds the file of a Keras or ONNX model, and those that may hold the user's code.
MODEL_FILE_FIELD = "initial_diffs"
CODE_FIELDS = ("model", "preprocess_fn", "reg_loss_fn", "dataset")
# The arguments that a hand-written config names by their files.
ARRAYS = ("x_ref", "y_ref", "groups", "times")
FUNCTIONS = ("preprocess_fn", "preprocess_batch_fn", "transform")
# The settings that stand in config.toml itself, where a user may edit them.
_EDITABLE = ("p_val", "min_distance", "update_x_ref", "batch_size", "verbose")
_REQUIRED_TYPES: dict[str, Any] = {
    "format": Integral,
    "batch_size": Integral,
    "verbose": Integral,
    "p_val": Real,
    "min_distance": Real,
    "digest": str,
    "framework": str,  # If it were named `backend`, alibi-detect would demand that it is installed.
    "x_ref": (str, np.ndarray),
    "c_ref": (str, np.ndarray),
}
_OPTIONAL = (
    *("name", "meta", "written_by", "update_x_ref", "input_shape"),
    *("model", "preprocess_fn", "reg_loss_fn", "initial_diffs", "dataset"),
)


def is_handwritten(config: Config) -> bool:
    """Return whether a config holds arguments to fit with, and not a fitted detector."""
    return config.keys().isdisjoint({"format", "digest", "c_ref"})


def validated(config: Config) -> Config:
    """Check a saved detector's config, and return it with None for each field that it may leave out."""
    schema.require_known_format(config, "a saved detector")
    key = _first_wrong_key(config)
    if key is not None:
        got = f"{key} = {config[key]!r}" if key in config else f"no {key}"
        needs_number = _REQUIRED_TYPES.get(key) in (Integral, Real)
        has_text = isinstance(config.get(key), str)
        advice = "Write a number, without quotes" if needs_number and has_text else "Mend that"
        raise ValueError(
            f"Expected a saved detector's config, got one with {got}. {advice}, or restore the file."
        )
    return {**dict.fromkeys(_OPTIONAL), **config}


def _first_wrong_key(config: Config) -> str | None:
    """Return a key that a config should not have, or lacks, or has a wrong value for, if there is one."""
    for key in config:
        if key not in _REQUIRED_TYPES and key not in _OPTIONAL:
            return key
    for key, required_type in _REQUIRED_TYPES.items():
        if not isinstance(config.get(key), required_type):
            return key
    if config["framework"] not in (*backends.FRAMEWORKS, backends.ONNX):
        return "framework"
    return None


def dump(detector: Detector, stream: Stream | None) -> Config:
    """Return the config of a fitted detector.

    `stream` is None for a batch detector. Its settings and alarms are saved here, but not its position.
    """
    encoder = detector.encoder
    functions = encoders.functions_of(encoder)
    model = encoder.network.own_model()
    x_ref = pack(schema.dump_references(detector.references))
    c_ref = pack(_dump_fit(detector, stream, model))
    config = {
        **schema.HEADER,
        "digest": digest_of(x_ref, c_ref),
        "framework": encoder.network.backend,
        **{key: copy.copy(getattr(detector.settings, key)) for key in _EDITABLE},
        "input_shape": list(encoder.spec.given.shape) if encoder.spec.given else None,
        "x_ref": x_ref,
        "c_ref": c_ref,
        "preprocess_fn": backends.with_frozen_model(functions.function, "pytorch"),
        "reg_loss_fn": functions.batch_function,
        "model": model,
        "initial_diffs": None,
        "dataset": None,
    }
    if isinstance(model, Archive):
        config["model"] = None
        config["initial_diffs"] = np.frombuffer(model.data, np.uint8)
        config["dataset"] = model.custom
    return config


def _dump_fit(detector: Detector, stream: Stream | None, model: Any) -> State:
    """Return the state that `c_ref` holds. `model` is the user's own, if there is one."""
    encoder = detector.encoder
    settings = detector.settings
    state = {
        **schema.HEADER,
        "encoder": encoders.dump_encoder(encoder),
        "stream": None,
        "canary": None,
        "archive": None,
        "seed": settings.seed,
        "device": str(settings.device) if settings.device else settings.device,
        "data_type": settings.data_type,
        "keep_pictures": bool(settings.keep_pictures),
        "assumption": detector.assumption,
    }
    if stream:
        alarms = schema.ALARMS.dump(stream.alarms)
        state["stream"] = {"ert": stream.ert, "window_size": stream.window, "alarms": alarms}
    has_function = encoder.spec.transform or encoder.spec.preprocess.function
    if has_function or model is not None:
        state["canary"] = canary.record(encoder)
    if isinstance(model, Archive):
        state["archive"] = {"package": model.package, "digest": _sha256(model.data)}
    return state


def load(config: Config, backend: str | None) -> tuple[Detector, dict[str, Any]]:
    """Undo `dump`, of this release or of an earlier one.

    Parameters
    ----------
    config : dict
        A saved detector's config, whose files have been read.
    backend : str, optional
        The backend to run on. The default is the one that the detector was saved on. If that is not
        installed, a built-in network runs on the other.

    Returns
    -------
    detector : Detector
    online_arguments : dict
        An online detector's `ert`, `window_size` and `alarms`. It is empty for a batch detector.
    """
    config = validated(config)
    references, fit = _unpack_states(config)
    model = _archive(config, fit["archive"]) if fit["archive"] else config["model"]
    is_built_in = "architecture" in fit["encoder"]["network"]
    backend = _choose_backend(backend, config["framework"], is_built_in, model)
    settings = Settings(
        **{key: config[key] for key in _EDITABLE},
        seed=fit["seed"],
        device=_device_if_present(fit["device"], backend),
        data_type=fit["data_type"],
        keep_pictures=fit["keep_pictures"],
    )
    functions = Preprocess(
        backends.with_frozen_model(config["preprocess_fn"], "pytorch"), config["reg_loss_fn"]
    )
    encoder = encoders.load_encoder(fit["encoder"], functions, model, backend, settings.device)
    if fit["canary"] is not None:
        canary.check(encoder, fit["canary"])

    detector = Detector(encoder, schema.load_references(references), settings, fit["assumption"])
    stream = fit["stream"]
    if not stream:
        return detector, {}
    return detector, {**stream, "alarms": schema.ALARMS.load(stream["alarms"])}


def archive_bytes(source: Any) -> bytes:
    """Return the bytes of a Keras or ONNX model, given `initial_diffs`.

    That field holds an array of the bytes, the path of such an array, or the path of the model's own file.
    """
    if isinstance(source, np.ndarray):
        return source.tobytes()
    if not (source and Path(source).is_file()):
        raise ValueError(f"Expected the model's file, but {source} is absent. Restore the folder.")
    if Path(source).suffix == ".npy":
        return np.load(source).tobytes()
    return Path(source).read_bytes()


def _unpack_states(config: Config) -> tuple[State, State]:
    """Return the states in `x_ref` and `c_ref`, or raise a `ValueError` if they do not match the digest.

    The second is in the present format. The first may be in format 2, which `load_references` reads too.
    """
    arrays = [config[key] for key in PACKED_FIELDS]
    were_read = all(isinstance(array, np.ndarray) for array in arrays)
    if not were_read or digest_of(*arrays) != config["digest"]:
        raise ValueError(
            "Expected x_ref.npy, c_ref.npy and config.toml from one whole save, but they do not match "
            "its digest: the save is torn or mixed. Restore the folder, or save the detector again."
        )
    references, fit = map(unpack, arrays)
    if config["format"] == 1:
        references, fit = format1.upgrade_detector(references, fit, config["digest"])
    if config["format"] <= 2:
        fit = format2.upgrade_fit(fit)
    return references, fit


def _choose_backend(wanted: str | None, saved: str, is_built_in: bool, model: Any) -> str:
    """Return the backend to load on. The built-in network runs on either, and a user's model on its own."""
    if not is_built_in and wanted not in (None, saved):
        raise ValueError(
            f"Expected a detector for {wanted}, got one whose model is for {saved}. "
            "Load it as an ABNDrift."
        )
    if is_built_in and saved not in backends.installed():
        return backends.choose(wanted, model)
    return backends.choose(wanted or saved, model)


def _archive(config: Config, saved: dict[str, str]) -> Archive:
    """Return a Keras or ONNX model's file, if it has the digest that was `saved` with the detector."""
    data = archive_bytes(config["initial_diffs"])
    if _sha256(data) != saved["digest"]:
        raise ValueError(
            "Expected the model that the detector was saved with, but its file differs: the save is torn "
            "or mixed. Restore the folder, or save the detector again."
        )
    return Archive(saved["package"], data, config["dataset"])


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _device_if_present(device: str | None, backend: str) -> str | None:
    try:
        backends.load(backend).pick_device(device)
    except ValueError:
        caution(f"The detector was saved on {device}, which is absent here; using the default.")
        return None
    return device


def digest_of(*arrays: np.ndarray) -> str:
    """Return one SHA-256 over several arrays, in hexadecimal."""
    hashes = [hashlib.sha256(array.tobytes()).digest() for array in arrays]
    return _sha256(b"".join(hashes))

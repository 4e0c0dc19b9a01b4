"""A detector as an alibi-detect config.

The host writes only fields that it knows by name, so some of them carry other things: `x_ref` the baseline,
`c_ref` the encoder, `reg_loss_fn` the `preprocess_batch_fn` or the `transform`, `initial_diffs` the file of
a Keras or ONNX model, and `dataset` the user's code that it names. docs/saving.md describes the format.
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
from ..state import pack, unpack
from . import canary, encoders, format1, schema
from .schema import FORMAT

SIGNED = ("x_ref", "c_ref")  # The digest covers these.
# The arguments that a hand-written config names by their files.
ARRAYS = ("x_ref", "y_ref", "groups", "times")
FUNCTIONS = ("preprocess_fn", "preprocess_batch_fn", "transform")
_EDITABLE = ("p_val", "min_distance", "update_x_ref", "batch_size", "verbose")
# `framework` is not named `backend`, for which the host demands that it is installed.
_REQUIRED: dict[str, Any] = {
    **dict.fromkeys(("format", "batch_size", "verbose"), Integral),
    **dict.fromkeys(("p_val", "min_distance"), Real),
    **dict.fromkeys(("digest", "framework"), str),
    **dict.fromkeys(SIGNED, (str, np.ndarray)),
}
_OPTIONAL = ["name", "meta", "update_x_ref", "input_shape", "model", "preprocess_fn"]
_OPTIONAL += ["reg_loss_fn", "initial_diffs", "dataset"]


def is_handwritten(config: dict[str, Any]) -> bool:
    """Whether it holds arguments to fit with, and not a fitted detector."""
    return not {"format", "digest", "c_ref"} & set(config)


def checked(config: dict[str, Any]) -> dict[str, Any]:
    """A saved detector's config, with None for all that it may leave out."""
    found = config.get("format")
    if isinstance(found, int) and not 1 <= found <= FORMAT:
        raise ValueError(
            f"Expected a detector saved in format {FORMAT} or earlier, got format {found}. "
            "Upgrade abn-drift."
        )
    wrong = [key for key in config if key not in (*_REQUIRED, *_OPTIONAL)]
    wrong += [key for key, kind in _REQUIRED.items() if not isinstance(config.get(key), kind)]
    wrong += ["framework"] * (config.get("framework") not in (*backends.FRAMEWORKS, backends.ONNX))
    if wrong:
        got = f"{wrong[0]} = {config[wrong[0]]!r}" if wrong[0] in config else f"no {wrong[0]}"
        raise ValueError(
            f"Expected a saved detector's config, got one with {got}. Mend that, or restore the file."
        )
    return {**dict.fromkeys(_OPTIONAL), **config}


def dump(detector: Detector, stream: Stream | None) -> dict[str, Any]:
    encoder, settings = detector.encoder, detector.settings
    network, preprocess = encoder.network, encoders.functions_of(encoder)
    model = network.own_model()
    archive = model if isinstance(model, Archive) else None
    has_own_code = model is not None or preprocess.function or encoder.spec.transform
    x_ref = pack(schema.dump_references(detector.references))
    c_ref = pack(
        {
            **schema.HEADER,
            "encoder": encoders.dump_encoder(encoder),
            "stream": stream
            and {
                "ert": stream.ert,
                "window_size": stream.window,
                "alarms": schema.ALARMS.dump(stream.alarms),
            },
            "canary": canary.record(encoder) if has_own_code else None,
            "archive": archive and {"package": archive.package, "digest": _hash(archive.data)},
            "seed": settings.seed,
            "device": settings.device and str(settings.device),
            "data_type": settings.data_type,
            "assumption": detector.assumption,
        }
    )
    return {
        "format": FORMAT,
        "digest": _digest(x_ref, c_ref),
        "framework": network.backend,
        **{key: copy.copy(getattr(settings, key)) for key in _EDITABLE},
        "input_shape": encoder.spec.given and list(encoder.spec.given.shape),
        "x_ref": x_ref,
        "c_ref": c_ref,
        "preprocess_fn": backends.frozen(preprocess.function, "pytorch"),
        "reg_loss_fn": preprocess.batch_function,
        "model": None if archive else model,
        "initial_diffs": archive and np.frombuffer(archive.data, np.uint8),
        "dataset": archive and archive.custom,
    }


def load(config: dict[str, Any], backend: str | None) -> tuple[Detector, dict[str, Any]]:
    """The fitted detector, on `backend` if one is named, and an online one's other arguments."""
    config = checked(config)
    arrays = [config[key] for key in SIGNED]
    if not all(isinstance(a, np.ndarray) for a in arrays) or _digest(*arrays) != config["digest"]:
        raise ValueError(
            "Expected x_ref.npy, c_ref.npy and config.toml from one whole save, but they do not match "
            "its digest: the save is torn or mixed. Restore the folder, or save the detector again."
        )
    baseline, state = map(unpack, arrays)
    if config["format"] == 1:
        baseline, state = format1.upgrade_detector(baseline, state, config["digest"])
    built_in = "architecture" in state["encoder"]["network"]
    absent = config["framework"] not in backends.installed()
    model = _archive(config, state["archive"]) if state["archive"] else config["model"]
    if not built_in and backend not in (None, config["framework"]):
        raise ValueError(
            f"Expected a detector for {backend}, got one whose model is for {config['framework']}. "
            "Load it as an ABNDrift."
        )
    saved = None if built_in and absent else config["framework"]
    backend = backends.choose(backend or saved, model)
    settings = Settings(
        **{key: config[key] for key in _EDITABLE},
        seed=state["seed"],
        device=_available(state["device"], backend),
        data_type=state["data_type"],
    )
    preprocess = Preprocess(
        backends.frozen(config["preprocess_fn"], "pytorch"), config["reg_loss_fn"]
    )
    encoder = encoders.load_encoder(state["encoder"], preprocess, model, backend, settings.device)
    if state["canary"] is not None:
        canary.check(encoder, state["canary"])
    stream = state["stream"] and {
        **state["stream"],
        "alarms": schema.ALARMS.load(state["stream"]["alarms"]),
    }
    detector = Detector(encoder, schema.load_references(baseline), settings, state["assumption"])
    return detector, stream or {}


def archive_bytes(source: Any) -> bytes:
    """From `initial_diffs`: an array, or the path of the model's own file, which the host leaves as it is."""
    if isinstance(source, np.ndarray):
        return source.tobytes()
    if not (source and Path(source).is_file()):
        raise ValueError(f"Expected the model's file, but {source} is absent. Restore the folder.")
    return np.load(source).tobytes() if Path(source).suffix == ".npy" else Path(source).read_bytes()


def _archive(config: dict[str, Any], saved: dict[str, str]) -> Archive:
    data = archive_bytes(config["initial_diffs"])
    if _hash(data) != saved["digest"]:
        raise ValueError(
            "Expected the model that the detector was saved with, but its file differs: the save is torn "
            "or mixed. Restore the folder, or save the detector again."
        )
    return Archive(saved["package"], data, config["dataset"])


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _available(device: str | None, backend: str) -> str | None:
    try:
        backends.load(backend).pick_device(device)
    except ValueError:
        caution(f"The detector was saved on {device}, which is absent here; using the default.")
        return None
    return device


def _digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(
        b"".join(hashlib.sha256(a.tobytes()).digest() for a in arrays)
    ).hexdigest()

"""Arguments as alibi-detect's users give them: in a hand-written config, or meant for another class."""

from __future__ import annotations

from typing import Any

from alibi_detect.saving import resolve_config

from ..store.config import ARRAYS, FUNCTIONS

_DIFFS = "explain(x) shows what changed and where, with no diffs to learn"
_KERNEL = (
    "the tests use no kernel; to test your own encoder's features, write model=encoder, "
    "task='embedding'"
)
_PERMUTATIONS = (
    "the tests are exact or have a fixed number of permutations, and p_val= sets their level"
)
_ONCE = "the network is trained once, on the part of x_ref that train_size= sets"
_LOADER = "pass a DataLoader or tf.data.Dataset as x_ref itself"
# For each argument of `KSDrift`, `MMDDrift`, `MMDDriftOnline` and `SpotTheDiffDrift` that our detectors
# lack: the value that says what they do anyway, and the advice for any other value.
_FOREIGN: dict[str, tuple[Any, str]] = {
    "preprocess_at_init": (True, "preprocess_fn must treat each image on its own"),
    "correction": (
        "bonferroni",
        "p_val bounds the chance of any false alarm; raise it for more alarms",
    ),
    "alternative": ("two-sided", "explain(x) says which way the images moved"),
    "n_features": (None, "the features are counted"),
    "drift_type": ("batch", "predict(x, return_tests=True) gives each feature's test"),
    "kernel": (None, _KERNEL),
    "sigma": (None, _KERNEL),
    "configure_kernel_from_x_ref": (True, _KERNEL),
    "n_permutations": (None, _PERMUTATIONS),
    "batch_size_permutations": (None, _PERMUTATIONS),
    "n_bootstraps": (None, "the threshold follows from ert= alone"),
    "n_diffs": (None, _DIFFS),
    "initial_diffs": (None, _DIFFS),
    "l1_reg": (None, _DIFFS),
    "return_kernel": (False, "predict(x, return_model=True) gives the network"),
    "binarize_preds": (False, "the model's scores and its class counts are both tested"),
    "n_folds": (None, _ONCE),
    "retrain_from_scratch": (False, _ONCE),
    "train_kwargs": (None, "write epochs=, learning_rate= or optimizer=, or model=train_abn(...)"),
    "dataset": (None, _LOADER),
    "dataloader": (None, _LOADER),
}


def without_foreign(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments without those that only other alibi-detect detectors have.

    Such an argument is dropped if its value says what our detectors do anyway. Any others are refused
    together in one `TypeError`, so that one edit is enough.
    """
    ours = {}
    refused: dict[str, list[str]] = {}  # The names, by the advice that they share.
    for name, value in arguments.items():
        if name not in _FOREIGN:
            ours[name] = value
            continue
        harmless, advice = _FOREIGN[name]
        is_harmless = isinstance(value, type(harmless)) and value == harmless
        if not is_harmless:
            refused.setdefault(advice, []).append(f"{name}=")
    if refused:
        steps = (f"Leave out {', '.join(names)}: {advice}." for advice, names in refused.items())
        raise TypeError(f"Got arguments of another alibi-detect detector. {' '.join(steps)}")
    return ours


def refuse_misplaced(backend: Any, preprocess_fn: Any) -> None:
    """Raise a `TypeError` if either holds what another detector takes in the same position."""
    if isinstance(backend, float):  # `KSDrift` takes `p_val` there.
        raise TypeError(f"Expected the backend as the second argument. Write p_val={backend}.")
    if isinstance(preprocess_fn, bool):
        raise TypeError(
            f"Expected preprocess_fn to be a function, got {preprocess_fn}. MMDDrift and KSDrift take "
            "preprocess_at_init in that position: leave it out, and pass the later arguments by name."
        )


def arguments_of(config: dict[str, Any]) -> dict[str, Any]:
    """Return the constructor's arguments for a hand-written config, with the files that it names read."""
    if config.get("x_ref") is None:
        raise ValueError(f"Expected a config with an x_ref, got the keys {list(config)}.")
    arguments = {key: value for key, value in config.items() if key not in ("name", "meta")}
    for key in (*ARRAYS, *FUNCTIONS):
        if isinstance(arguments.get(key), str):
            arguments[key] = _resolve(key, arguments[key])
    return arguments


def _resolve(key: str, text: str) -> Any:
    """Return the array or function that a text names.

    alibi-detect resolves only the keys that it knows, so every text is handed to it as an `x_ref`.
    """
    resolved = resolve_config({"x_ref": text}, None)["x_ref"]
    may_name_images = key == "x_ref" and not text.endswith(".npy")
    if resolved is text and not may_name_images:
        suffix = ".npy" if key in ARRAYS else ".dill"
        raise ValueError(
            f"Expected {key} to name a {suffix} file beside the config, or '@name' from "
            f"alibi-detect's registry, got {text!r}."
        )
    return resolved

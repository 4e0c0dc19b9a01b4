"""Arguments as alibi-detect's users give them: in a hand-written config, or meant for another class."""

from __future__ import annotations

from typing import Any, Optional, Union

from alibi_detect.saving import resolve_config, schemas
from alibi_detect.utils.pydantic_v1 import Field

from ..store.config import ARRAYS, FUNCTIONS

_DIFFS = "explain(x) shows what changed and where, with no diffs or kernel to learn"
_ONCE = "the network is trained once, on the part of x_ref that train_size= sets"
_LOADER = "pass a DataLoader or tf.data.Dataset as x_ref itself"
# For each argument of `KSDrift` and `SpotTheDiffDrift` that is not ours: the value that says what we do
# anyway, and what to write instead of any other.
_FOREIGN: dict[str, tuple[Any, str]] = {
    "preprocess_at_init": (True, "preprocess_fn must treat each image on its own"),
    "correction": (
        "bonferroni",
        "p_val bounds the chance of any false alarm; raise it for more alarms",
    ),
    "alternative": ("two-sided", "explain(x) says which way the images moved"),
    "n_features": (None, "the features are counted"),
    "drift_type": ("batch", "predict(x, return_tests=True) gives each feature's test"),
    "kernel": (None, f"{_DIFFS}; a projection can be given as preprocess_fn="),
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
    """One error names all that must go, so that one edit is enough."""
    refused: dict[str, list[str]] = {}
    for name in filter(_FOREIGN.__contains__, arguments):
        value, (ours, instead) = arguments[name], _FOREIGN[name]
        if not (isinstance(value, type(ours)) and value == ours):
            refused.setdefault(instead, []).append(f"{name}=")
    if refused:
        steps = (f"Leave out {', '.join(names)}: {instead}." for instead, names in refused.items())
        raise TypeError(f"Got arguments of another alibi-detect detector. {' '.join(steps)}")
    return {name: value for name, value in arguments.items() if name not in _FOREIGN}


class Resolved(schemas.CustomBaseModelWithKwargs):
    """The constructor checks a hand-written config's arguments, and `store.config` a saved one's fields."""

    name: str
    meta: Optional[schemas.MetaData] = None  # noqa: UP045
    x_ref: Any = Field(...)


class Written(Resolved):
    preprocess_fn: Union[str, schemas.PreprocessConfig, None] = None  # noqa: UP007
    model: Union[str, schemas.ModelConfig, None] = None  # noqa: UP007


def arguments_of(config: dict[str, Any]) -> dict[str, Any]:
    """With the files and registered names that the host leaves as text, read as it reads `x_ref`."""
    if config.get("x_ref") is None:
        raise ValueError(f"Expected a config with an x_ref, got the keys {list(config)}.")
    arguments = {key: value for key, value in config.items() if key not in ("name", "meta")}
    for key in (*ARRAYS, *FUNCTIONS):
        if isinstance(text := arguments.get(key), str):
            arguments[key] = resolve_config({"x_ref": text}, None)["x_ref"]
            if arguments[key] is text and (key != "x_ref" or text.endswith(".npy")):
                raise ValueError(
                    f"Expected {key} to name a {'.npy' if key in ARRAYS else '.dill'} file beside the "
                    f"config, or '@name' from alibi-detect's registry, got {text!r}."
                )
    return arguments

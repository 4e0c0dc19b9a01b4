"""`fit`, `check` and `audit`. Each gives its text and its exit status."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..reference.detector import Detector

NO_DRIFT, DRIFT, ERROR, UNKNOWN = 0, 1, 2, 3


def fit(args: argparse.Namespace) -> tuple[str, int]:
    from ..cd import ABNDrift, save_detector
    from ..store.folder import is_saved, is_unused

    if args.out.is_file() or not (is_saved(args.out) or is_unused(args.out)):
        raise FileExistsError(
            f"Expected --out to be new, empty or a saved detector, but {args.out} holds something else. "
            "Choose another folder."
        )
    names = ("subfolders", "backend", "p_val", "min_distance", "epochs", "seed", "device")
    options = {**args.model_arguments, **{name: getattr(args, name) for name in names}}
    detector = ABNDrift(_source(args.reference, args.fps), **options)
    save_detector(detector, args.out)
    accuracy = "" if detector.accuracy is None else f" Held-out accuracy: {detector.accuracy:.1%}."
    saved = f"Saved {args.out}, with a reference of {detector.n_ref:,} images."
    lines = [f"{saved} {detector.dependence}{accuracy}", detector.assumption]
    return with_options("\n".join(filter(None, lines))), NO_DRIFT


def _source(path: Path, fps: float | None) -> Any:
    from ..images.folders import list_folder
    from ..images.video import Video, is_video

    if fps is None:
        return path
    paths = [path / name for name in list_folder(path)] if path.is_dir() else [path]
    if not is_video(paths[0]):
        raise ValueError(f"--fps would have no effect, because {path} is no video. Leave it out.")
    return [Video(each, fps) for each in paths]


def model_of(args: argparse.Namespace) -> Any:
    from ..networks import OnnxModel, backends

    described = args.size, args.mean, args.std
    if backends.framework_of(args.model) != backends.ONNX:
        if any(described):
            raise ValueError(
                "--size, --mean and --std describe an ONNX model alone. Leave them out."
            )
        return args.model
    if not any(described) and getattr(args, "reference", Path()).suffix.lower() not in (
        ".npy",
        ".npz",
    ):
        raise ValueError(
            "Expected a description of the ONNX model's input, got none. Pass --size, --mean and --std, such "
            "as --size 224 --mean 0.485 0.456 0.406 --std 0.229 0.224 0.225; for pixels in 0-1, --std 1."
        )
    return OnnxModel(args.model, *described) if any(described) else args.model


def with_options(text: str) -> str:
    """A message with the command's options in place of Python's arguments."""
    text = text.replace("allow_pickle=True", "--allow-pickle")
    text = re.sub(r"\b(subfolders|task|backend)='(\w+)'", r"--\1 \2", text)
    return re.sub(r"\b(task|size|mean|std|model|backend)=(?!\S*\d)", r"--\1", text).replace(
        "output=", "--model-output"
    )


def _load(args: argparse.Namespace) -> Detector:
    from ..store.folder import ONLINE
    from ..store.loading import is_plain, load_plain, opened

    if args.allow_pickle:  # A pickle names the user's modules, which `python` would find here.
        sys.path.append(os.getcwd())
    with opened(args.detector) as (config, folder):
        if config["name"] == ONLINE:
            raise TypeError(
                f"Expected a batch detector, but {args.detector} is an online one. Make one with fit."
            )
        if is_plain(config):
            os.environ.setdefault("USE_TF", "0")  # Or `transformers` would import that too.
            return load_plain(config, folder, args.allow_pickle)
        from ..cd.loading import load_with_host

        return load_with_host(config, folder, args.allow_pickle)._core


def check(args: argparse.Namespace) -> tuple[str, int]:
    from ..explain.explainer import explain_batch

    if args.ray and args.fps:
        raise ValueError("--ray reads every frame. Leave it out, or --fps.")
    detector = _load(args)
    x = _on_ray(detector, args.images) if args.ray else _source(args.images, args.fps)
    explanation = explain_batch(detector, x, None, None)
    if args.html:
        explanation.to_html(args.html, images=not args.no_images)
    text = json.dumps(explanation.to_dict()) if args.json else with_options(str(explanation))
    if explanation.status == "unknown":
        return text, UNKNOWN
    return text, DRIFT if explanation.is_drift else NO_DRIFT


def _on_ray(detector: Detector, images: Path) -> Any:
    from .. import distributed
    from ..cd import ABNDrift

    dataset = distributed.from_files(images, detector.encoder.spec.subfolders)
    return distributed.signals(ABNDrift(detector), dataset)


def audit(args: argparse.Namespace) -> tuple[str, int]:
    from ..explain.audit import audit as audited

    found = audited(_load(args), _source(args.images, args.fps))
    return json.dumps(found.to_dict()) if args.json else str(found), NO_DRIFT

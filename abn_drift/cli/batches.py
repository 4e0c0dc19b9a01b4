"""The subcommands `fit`, `check` and `audit`."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .models import model_arguments
from .output import DRIFT, SUCCESS, UNKNOWN, Outcome, with_options
from .quiet import showing_progress

if TYPE_CHECKING:
    from ..reference.detector import Detector


@showing_progress()
def fit(args: argparse.Namespace) -> Outcome:
    """Fit a detector to reference images, and save it."""
    model = model_arguments(args, reads_arrays=args.reference.suffix.lower() in (".npy", ".npz"))
    _require_place_for_save(args.out)
    from ..cd import ABNDrift, save_detector

    detector = ABNDrift(
        _images_at(args.reference, args.fps),
        subfolders=args.subfolders,
        backend=args.backend,
        p_val=args.p_val,
        min_distance=args.min_distance,
        epochs=args.epochs,
        seed=args.seed,
        device=args.device,
        keep_pictures=not args.no_pictures,
        **model,
    )
    save_detector(detector, args.out)
    text = f"Saved {args.out}, with a reference of {detector.n_ref:,} images. {detector.dependence}"
    if detector.accuracy is not None:
        text += f" Held-out accuracy: {detector.accuracy:.1%}."
    if detector.assumption:
        text += f"\n{detector.assumption}"
    return Outcome(with_options(text))


@showing_progress()
def check(args: argparse.Namespace) -> Outcome:
    """Test and explain a batch with a saved detector, which is left as it is."""
    from ..explain.explainer import explain_batch

    if args.ray and args.fps:
        raise ValueError("--ray reads every frame. Leave it out, or --fps.")
    detector = _load(args.detector, args.allow_pickle)
    images = args.images
    batch = _signals_on_ray(detector, images) if args.ray else _images_at(images, args.fps)
    explanation = explain_batch(detector, batch, None, None)
    if args.html:
        explanation.to_html(args.html, images=not args.no_images)
    text = json.dumps(explanation.to_dict()) if args.json else with_options(str(explanation))
    if explanation.status == "unknown":
        return Outcome(text, UNKNOWN)
    return Outcome(text, DRIFT if explanation.is_drift else SUCCESS)


@showing_progress()
def audit(args: argparse.Namespace) -> Outcome:
    """Measure a saved detector's false alarms and power on clean images."""
    from ..explain.audit import audit as audit_detector

    detector = _load(args.detector, args.allow_pickle)
    result = audit_detector(detector, _images_at(args.images, args.fps))
    return Outcome(json.dumps(result.to_dict()) if args.json else str(result))


def _require_place_for_save(folder: Path) -> None:
    from ..store.folder import is_saved, is_unused

    is_free = is_saved(folder) or is_unused(folder)
    if folder.is_file() or not is_free:
        raise FileExistsError(
            f"Expected --out to be new, empty or a saved detector, but {folder} holds something else. "
            "Choose another folder."
        )


def _images_at(path: Path, fps: float | None) -> Any:
    """Return the source of images for a path: itself or, with `fps`, the videos there."""
    from ..images.folders import list_folder
    from ..images.video import Video, is_video

    if fps is None:
        return path
    paths = [path / name for name in list_folder(path)] if path.is_dir() else [path]
    if not is_video(paths[0]):
        raise ValueError(f"--fps would have no effect, because {path} is no video. Leave it out.")
    return [Video(each, fps) for each in paths]


def _load(path: Path, allow_pickle: bool) -> Detector:
    from .. import saves

    return saves.load(path, allow_pickle, may_be_online=False)


def _signals_on_ray(detector: Detector, images: Path) -> Any:
    from .. import distributed
    from ..cd import ABNDrift

    dataset = distributed.from_files(images, detector.encoder.spec.subfolders)
    return distributed.signals(ABNDrift(detector), dataset)

"""The `abn-drift` command. Heavy imports wait until the arguments are known to be good."""

from __future__ import annotations

import argparse
import gc
import json
import logging
import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from .cautions import DriftWarning
from .watch.addresses import without_urls
from .watch.commands import add_to as add_watching
from .watch.commands import rate

if TYPE_CHECKING:
    from .detect.detector import Detector

NO_DRIFT, DRIFT, ERROR, UNKNOWN = 0, 1, 2, 3
_NEW_OBJECTS = (
    200_000  # Between collections. Python's 700 spends a quarter of the start-up on them.
)
_IMAGES = "a folder of images, a video, or a .npy or .npz file"


def _existing(text: str) -> Path:
    if not os.path.exists(text):
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text)


def _writable(text: str) -> Path:
    if not Path(text).parent.is_dir() or Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} must name a file in a folder that exists")
    return Path(text)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_urls(message))


def _parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = _Parser(
        prog="abn-drift",
        description="Tell when images have drifted, where, why and at what cost.",
        epilog="Exit status: 0 for success or no drift, 1 for drift, 2 for any error, "
        "3 if check could test nothing.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    fit = commands.add_parser("fit", help="fit a detector to reference images")
    fit.add_argument("reference", type=_existing, help=_IMAGES)
    fit.add_argument(
        "--out", type=Path, required=True, metavar="DETECTOR", help="the folder to write"
    )
    fit.add_argument(
        "--subfolders",
        choices=["auto", "classes", "groups", "ignore"],
        default="auto",
        help="what the reference's subfolders are (default: classes, unless they are named like "
        "dates, cameras or numbered runs)",
    )
    fit.add_argument(
        "--p-val", type=float, default=0.05, help="the false-alarm rate (default 0.05)"
    )
    fit.add_argument(
        "--min-distance",
        type=float,
        default=0.0,
        help="the least effect on the model worth an alarm",
    )
    fit.add_argument("--epochs", type=int, help="the length of training")
    fit.add_argument("--seed", type=int, default=0)
    fit.set_defaults(run=_fit)
    check = commands.add_parser("check", help="test a batch; exit 1 on drift")
    audit = commands.add_parser(
        "audit", help="measure false alarms and power on clean, held-out images"
    )
    for command, run in ((check, _check), (audit, _audit)):
        command.add_argument(
            "detector", type=_existing, help="a folder written by fit or save_detector"
        )
        command.add_argument("images", type=_existing, help=_IMAGES)
        command.add_argument("--json", action="store_true", help="print JSON")
        command.add_argument(
            "--allow-pickle",
            action="store_true",
            help="run code stored in a detector that you trust",
        )
        command.set_defaults(run=run)
    check.add_argument(
        "--html", type=_writable, metavar="FILE", help="write a report; it embeds the worst images"
    )
    check.add_argument(
        "--no-images", action="store_true", help="leave the images out of the report"
    )
    watch = add_watching(commands, _writable)
    for command in (check, watch):
        command.add_argument(
            "--ray",
            action="store_true",
            help="compute on the Ray cluster at RAY_ADDRESS, else on a local one",
        )
    for command in (fit, check, audit):
        command.add_argument(
            "--fps", type=rate, help="frames to take from each second of a video (default: all)"
        )
    for command in (fit, watch):
        _add_model(command)
    return parser


def _add_model(command: argparse.ArgumentParser) -> None:
    model = command.add_argument_group("the network")
    model.add_argument(
        "--model",
        metavar="NAME",
        help="a hub name or folder for transformers or timm, or an ONNX file; it must never have "
        "trained on the reference",
    )
    model.add_argument(
        "--task",
        help="classification, multilabel, detection, segmentation, regression or embedding (default: "
        "what the model shows)",
    )
    model.add_argument(
        "--model-output", dest="output", metavar="NAME", help="which of several to watch"
    )
    model.add_argument("--backend", choices=["tensorflow", "pytorch"])
    model.add_argument("--device", help="cpu, cuda or cuda:N")
    onnx = command.add_argument_group("an ONNX model's input")
    onnx.add_argument(
        "--size",
        type=int,
        nargs="+",
        help="a side, or a height and a width (default: the model's own)",
    )
    onnx.add_argument("--mean", type=float, nargs="+", help="for pixels in 0-1 (default 0)")
    onnx.add_argument("--std", type=float, nargs="+", help="for pixels in 0-1 (default 1)")


def _fit(args: argparse.Namespace) -> tuple[str, int]:
    from .cd import ABNDrift, save_detector
    from .store.folder import is_saved, is_unused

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
    return _with_options("\n".join(filter(None, lines))), NO_DRIFT


def _source(path: Path, fps: float | None) -> Any:
    from .images.folders import list_folder
    from .images.video import Video, is_video

    if fps is None:
        return path
    paths = [path / name for name in list_folder(path)] if path.is_dir() else [path]
    if not is_video(paths[0]):
        raise ValueError(f"--fps would have no effect, because {path} is no video. Leave it out.")
    return [Video(each, fps) for each in paths]


def _model(args: argparse.Namespace) -> Any:
    from .networks import OnnxModel, backends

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


def _with_options(text: str) -> str:
    """A message with the command's options in place of Python's arguments."""
    text = text.replace("allow_pickle=True", "--allow-pickle")
    text = re.sub(r"\b(subfolders|task|backend)='(\w+)'", r"--\1 \2", text)
    return re.sub(r"\b(task|size|mean|std|model|backend)=(?!\S*\d)", r"--\1", text).replace(
        "output=", "--model-output"
    )


def _load(args: argparse.Namespace) -> Detector:
    from .store.folder import ONLINE
    from .store.loading import is_plain, load_plain, opened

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
        from .cd.loading import load_with_host

        return load_with_host(config, folder, args.allow_pickle)._core


def _check(args: argparse.Namespace) -> tuple[str, int]:
    from .explain.explainer import explain_batch

    if args.ray and args.fps:
        raise ValueError("--ray reads every frame. Leave it out, or --fps.")
    detector = _load(args)
    x = _on_ray(detector, args.images) if args.ray else _source(args.images, args.fps)
    explanation = explain_batch(detector, x, None, None)
    if args.html:
        explanation.to_html(args.html, images=not args.no_images)
    text = json.dumps(explanation.to_dict()) if args.json else _with_options(str(explanation))
    if explanation.status == "unknown":
        return text, UNKNOWN
    return text, DRIFT if explanation.is_drift else NO_DRIFT


def _on_ray(detector: Detector, images: Path) -> Any:
    from . import distributed
    from .cd import ABNDrift

    dataset = distributed.from_files(images, detector.encoder.spec.subfolders)
    return distributed.signals(ABNDrift(detector), dataset)


def _audit(args: argparse.Namespace) -> tuple[str, int]:
    from .explain.audit import audit

    found = audit(_load(args), _source(args.images, args.fps))
    return json.dumps(found.to_dict()) if args.json else str(found), NO_DRIFT


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep Python's standard error, and silence what libraries write to it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    original, copy = sys.stderr, os.dup(2)
    with (
        open(os.devnull, "w") as null,
        open(copy, "w", errors="backslashreplace") as ours,
        warnings.catch_warnings(),
    ):

        def show(message: Any, category: type, *_: Any) -> None:
            if issubclass(category, DriftWarning):
                print(f"warning: {message}", file=ours)

        os.dup2(null.fileno(), 2)
        logging.disable()
        try:
            sys.stderr, warnings.showwarning = ours, show  # type: ignore[assignment]
            warnings.simplefilter("ignore")
            warnings.filterwarnings("default", category=DriftWarning)
            with redirect_stdout(null):
                yield
        finally:
            sys.stderr = original
            logging.disable(logging.NOTSET)
            os.dup2(copy, 2)


def run() -> int:
    """The command itself. Importing a framework makes a million objects that are not worth collecting."""
    gc.set_threshold(_NEW_OBJECTS)
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if getattr(args, "device", None) == "cpu":  # TensorFlow claims every GPU that it can see.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        args.stdout = sys.stdout
        with nullcontext() if getattr(args, "is_light", False) else _quietly():
            if "model" in args:
                given = {"model": _model(args), "task": args.task, "output": args.output}
                args.model_arguments = {k: v for k, v in given.items() if v is not None}
            text, status = args.run(args)
        print(text, flush=True)
        return status
    except (ValueError, TypeError, OSError, ImportError) as error:
        message = _with_options(str(getattr(error, "cause", error)))
        print(f"abn-drift: error: {message}", file=sys.stderr)
    except BaseException:  # Python's own status for a crash is 1, which would read as drift.
        traceback.print_exc()
    return ERROR

"""The command line's grammar."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import NoReturn

from ..watch.addresses import without_urls
from . import batches, watching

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


def make_parser() -> argparse.ArgumentParser:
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
    fit.set_defaults(run=batches.fit)
    check = commands.add_parser("check", help="test a batch; exit 1 on drift")
    audit = commands.add_parser(
        "audit", help="measure false alarms and power on clean, held-out images"
    )
    for command, run in ((check, batches.check), (audit, batches.audit)):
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
    watch = watching.add_to(commands, _writable)
    for command in (check, watch):
        command.add_argument(
            "--ray",
            action="store_true",
            help="compute on the Ray cluster at RAY_ADDRESS, else on a local one",
        )
    for command in (fit, check, audit):
        command.add_argument(
            "--fps",
            type=watching.rate,
            help="frames to take from each second of a video (default: all)",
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

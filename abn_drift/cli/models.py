"""The options that name a user's model, which `fit` and `watch` share."""

from __future__ import annotations

import argparse
from typing import Any


def add_model_options(command: argparse.ArgumentParser) -> None:
    """Add the options of the network, and of an ONNX model's input, to a subcommand."""
    network = command.add_argument_group("the network")
    network.add_argument(
        "--model",
        metavar="NAME",
        help="a hub name or folder for transformers or timm, or an ONNX file; it must never have "
        "trained on the reference",
    )
    network.add_argument(
        "--classes",
        type=lambda text: text.split(","),
        metavar="A,B",
        help="the names of the model's classes or outputs, in its order",
    )
    network.add_argument(
        "--task",
        help="classification, multilabel, detection, segmentation, regression or embedding (default: "
        "what the model shows)",
    )
    network.add_argument(
        "--model-output",
        dest="output",
        metavar="NAME",
        help="which of the model's outputs to watch",
    )
    network.add_argument("--backend", choices=["tensorflow", "pytorch"])
    network.add_argument("--device", help="cpu, cuda or cuda:N")

    onnx = command.add_argument_group("an ONNX model's input")
    onnx.add_argument(
        "--size",
        type=int,
        nargs="+",
        help="a side, or a height and a width (default: the model's own)",
    )
    onnx.add_argument("--mean", type=float, nargs="+", help="for pixels in 0-1 (default 0)")
    onnx.add_argument("--std", type=float, nargs="+", help="for pixels in 0-1 (default 1)")


def model_arguments(args: argparse.Namespace, reads_arrays: bool = False) -> dict[str, Any]:
    """Return `ABNDrift`'s arguments `model`, `classes`, `task` and `output`, as far as the options give them.

    `reads_arrays` says that the images are arrays, which an ONNX model may take as they are. Files need a
    description of its input.
    """
    given = {
        "model": _model(args, reads_arrays),
        "classes": args.classes,
        "task": args.task,
        "output": args.output,
    }
    return {name: value for name, value in given.items() if value is not None}


def _model(args: argparse.Namespace, reads_arrays: bool) -> Any:
    from ..networks import OnnxModel, backends

    is_described = any((args.size, args.mean, args.std))
    if backends.framework_of(args.model) != backends.ONNX:
        if is_described:
            raise ValueError(
                "--size, --mean and --std describe an ONNX model alone. Leave them out."
            )
        return args.model
    if is_described:
        return OnnxModel(args.model, args.size, args.mean, args.std)
    if reads_arrays:
        return args.model
    raise ValueError(
        "Expected a description of the ONNX model's input, got none. Pass --size, --mean and --std, such "
        "as --size 224 --mean 0.485 0.456 0.406 --std 0.229 0.224 0.225; for pixels in 0-1, --std 1."
    )

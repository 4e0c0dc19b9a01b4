"""The `abn-drift` command. Heavy imports wait until the arguments are known to be good."""

from __future__ import annotations

import gc
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any

from ..cautions import DriftWarning
from .arguments import make_parser
from .batches import ERROR, model_of, with_options

_NEW_OBJECTS = 200_000  # Between collections. Python's 700 would slow the imports.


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
    args = make_parser().parse_args(argv)
    if getattr(args, "device", None) == "cpu":  # TensorFlow claims every GPU that it can see.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        args.stdout = sys.stdout
        with nullcontext() if getattr(args, "is_light", False) else _quietly():
            if "model" in args:
                given = {"model": model_of(args), "task": args.task, "output": args.output}
                args.model_arguments = {k: v for k, v in given.items() if v is not None}
            text, status = args.run(args)
        print(text, flush=True)
        return status
    except (ValueError, TypeError, OSError, ImportError) as error:
        message = with_options(str(getattr(error, "cause", error)))
        print(f"abn-drift: error: {message}", file=sys.stderr)
    except BaseException:  # Python's own status for a crash is 1, which would read as drift.
        traceback.print_exc()
    return ERROR

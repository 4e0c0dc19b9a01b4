"""The `abn-drift` command.

`arguments` builds the parser, and each subcommand is a function in `batches`, `watching` or `operating` that
takes the parsed arguments and returns an `Outcome`. Heavy imports wait until the arguments are known to be
good.
"""

from __future__ import annotations

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence

from ..text import printable_message
from ..watch.log import EXPLAINED_ERRORS
from .arguments import make_parser
from .output import ERROR, with_options

# New objects between garbage collections. Importing a framework makes a million that are not worth
# collecting, and Python's default of 700 would slow that.
_COLLECTION_THRESHOLD = 200_000


def run() -> int:
    """Run the installed command, in a process that ends with it. Return the exit status."""
    gc.set_threshold(_COLLECTION_THRESHOLD)
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a letter of a feed's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return main()
    finally:
        gc.freeze()  # This spares the interpreter a last collection as it exits.


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, print its result or its error, and return the exit status.

    `argv` holds the arguments without the program's name, and is by default those of the process.
    """
    args = make_parser().parse_args(argv)
    if getattr(args, "device", None) == "cpu":  # TensorFlow claims every GPU that it can see.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # Otherwise TensorFlow takes all of a GPU's memory at once.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    try:
        outcome = args.run(args)
        print(outcome.text, flush=True)
        if outcome.leaves_work:  # A framework may crash if Python shuts down around its threads.
            os._exit(outcome.status)
        return outcome.status
    except EXPLAINED_ERRORS as error:
        # Ray wraps an error of a worker, and keeps the original as its `cause`.
        message = with_options(str(getattr(error, "cause", error)))
        print(f"abn-drift: error: {printable_message(message)}", file=sys.stderr)
    except BaseException:  # Python's own status for a crash is 1, which would read as drift.
        traceback.print_exc()
    return ERROR

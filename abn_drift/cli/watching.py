"""`watch`, `history` and `accept`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..watch.addresses import name_of, parse


def _seconds(text: str) -> float:
    import pandas

    try:
        seconds = (
            0
            if text.replace(".", "").isdecimal()
            else pandas.Timedelta(text.replace("d", "D").replace("w", "W")).total_seconds()
        )
    except ValueError:
        seconds = 0
    if not seconds > 0:
        raise argparse.ArgumentTypeError(
            f"expected a duration such as 90s, 30min, 12h or 14d, got {text!r}"
        )
    return seconds


def _span(text: str) -> tuple[float, int]:
    from ..calibration.periods import MIN_DISTINCT_IMAGES

    if text.isdecimal() and int(text) < MIN_DISTINCT_IMAGES:
        raise argparse.ArgumentTypeError(
            f"expected {MIN_DISTINCT_IMAGES} images or more, or a duration such as 14d, got {text}"
        )
    return (0, int(text)) if text.isdecimal() else (_seconds(text), 0)


def rate(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"expected a number above 0, got {text}")
    return float(text)


def _listener(text: str) -> tuple[str, int]:
    host, _, port = ("0" if text == "off" else text).rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16):
        raise argparse.ArgumentTypeError(f"expected PORT, HOST:PORT or off, got {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


def add_to(commands: Any, writable: Callable[[str], Path]) -> argparse.ArgumentParser:
    """It returns the parser of `watch`, which takes the options of a model too."""
    watch = commands.add_parser(
        "watch",
        help="watch cameras, and announce when one goes wrong",
        epilog="@FILE stands for the arguments in FILE, one on each line. Other users of the machine can "
        "read a command, so keep passwords there.",
        fromfile_prefix_chars="@",
    )
    watch.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a folder, a video or a stream's URL; or NAME=SOURCE",
    )
    watch.add_argument(
        "--state", type=Path, required=True, metavar="DIR", help="the folder for the history"
    )
    watch.add_argument(
        "--learn",
        type=_span,
        metavar="SPAN",
        help="how much is normal: a duration or a number of images (default 14d; of a video file, half)",
    )
    watch.add_argument(
        "--detector",
        type=Path,
        metavar="DIR",
        help="start every feed from this one, and learn nothing",
    )
    watch.add_argument(
        "--allow-pickle", action="store_true", help="run code stored in a detector that you trust"
    )
    watch.add_argument(
        "--fps",
        type=rate,
        help="frames to take from each second of video (default 1; more of a short file)",
    )
    watch.add_argument("--once", action="store_true", help="work through what is there, and exit")
    watch.add_argument(
        "--notify",
        action="append",
        default=[],
        metavar="URL",
        help="an Apprise URL; may be repeated",
    )
    watch.add_argument(
        "--notify-pictures", action="store_true", help="attach an incident's pictures"
    )
    watch.add_argument(
        "--keep",
        type=_seconds,
        default="730d",
        metavar="SPAN",
        help="how long ended incidents stay (default 730d)",
    )
    watch.add_argument(
        "--metrics",
        type=_listener,
        metavar="[HOST:]PORT",
        help="where Prometheus metrics are served, or off (default 127.0.0.1:9464; off with --once)",
    )
    watch.set_defaults(run=_watch)
    history = commands.add_parser("history", help="list the feeds and their incidents")
    history.add_argument("state", type=Path, metavar="DIR")
    history.add_argument("--json", action="store_true", help="print the incidents as JSON")
    history.set_defaults(run=_history, is_light=True)
    for command in (watch, history):
        command.add_argument(
            "--html",
            type=writable,
            metavar="FILE",
            help="write the page of all feeds; it embeds pictures",
        )
        command.add_argument(
            "--no-images", action="store_true", help="leave the pictures out of the page"
        )
    accept = commands.add_parser("accept", help="make a feed's present view normal")
    accept.add_argument("state", type=Path, metavar="DIR")
    accept.add_argument("feed", metavar="FEED", help="its name, as history prints it")
    accept.set_defaults(run=_accept, is_light=True)
    return watch


def _watch(args: argparse.Namespace) -> tuple[str, int]:
    from ..watch.learning import Span

    try:
        from ..watch.watcher import Options, watch
    except ModuleNotFoundError as error:
        raise ImportError(
            f"watch needs {error.name}. Install abn-drift with the extra [watch]."
        ) from None

    if args.detector and (args.learn or args.model_arguments or args.backend or args.device):
        raise ValueError(
            "--detector brings its own network and normal. Leave out --learn and the model's options."
        )
    if args.notify_pictures and not args.notify:
        raise ValueError("--notify-pictures would have no effect without --notify. Leave it out.")
    names = (
        "state fps once keep detector allow_pickle backend device notify_pictures html metrics ray"
    )
    options = Options(
        learn=args.learn and Span(*args.learn),
        model=args.model_arguments,
        notify=tuple(args.notify),
        images=not args.no_images,
        **{name: getattr(args, name) for name in names.split()},
    )
    return watch(parse(args.sources, args.state), options, args.stdout), 0


def _history(args: argparse.Namespace) -> tuple[str, int]:
    from ..store.history import History
    from ..watch import summary

    with History(args.state) as history:
        if args.html:
            from ..watch import page

            page.write(history, args.html, not args.no_images)
        return json.dumps(summary.as_json(history)) if args.json else summary.as_text(history), 0


def _accept(args: argparse.Namespace) -> tuple[str, int]:
    from ..watch.requests import ask

    return ask(args.state, name_of(args.feed) if "://" in args.feed else args.feed), 0

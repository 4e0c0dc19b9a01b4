"""The command line's grammar."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, NoReturn

from ..text import printable
from ..watch.options import SENSITIVITIES
from ..watch.urls import without_urls
from . import batches, operating, values, watching
from .models import add_model_options

_IMAGES_HELP = "a folder of images, a video, or a .npy or .npz file"


class _Parser(argparse.ArgumentParser):
    """A parser whose errors, which repeat the user's arguments, show no password."""

    def error(self, message: str) -> NoReturn:
        super().error(printable(without_urls(message)))

    def convert_arg_line_to_args(self, arg_line: str) -> list[str]:
        """Read a line of an @FILE, which may be empty or a comment, or start with a byte-order mark."""
        argument = arg_line.removeprefix("\ufeff").strip()
        return [argument] if argument and not argument.startswith("#") else []

    def parse_args(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().parse_args(*arguments, **options)
        except UnicodeDecodeError:
            self.error(
                "expected a file of arguments in UTF-8, got another encoding. Save it as UTF-8."
            )


def make_parser() -> argparse.ArgumentParser:
    """Build the parser. In the arguments that it gives, `run` is the subcommand's function."""
    parser = _Parser(
        prog="abn-drift",
        description="Tell when images have drifted, where, why and at what cost.",
        epilog="Exit status: 0 for success or no drift, 1 for drift, 2 for any error, "
        "3 if check could test nothing.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_fit(commands)
    _add_check(commands)
    _add_audit(commands)
    _add_watch(commands)
    _add_history(commands)
    _add_accept(commands)
    _add_acknowledge(commands)
    _add_feeds(commands)
    _add_backup(commands)
    _add_ui(commands)
    return parser


def _add_fit(commands: Any) -> None:
    fit = commands.add_parser("fit", help="fit a detector to reference images")
    fit.set_defaults(run=batches.fit)
    fit.add_argument("reference", type=values.existing_path, help=_IMAGES_HELP)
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
    fit.add_argument(
        "--no-pictures",
        action="store_true",
        help="keep the mean picture, the view's templates and patches out of the detector",
    )
    _add_fps(fit)
    add_model_options(fit)


def _add_check(commands: Any) -> None:
    check = commands.add_parser("check", help="test a batch; exit 1 on drift")
    check.set_defaults(run=batches.check)
    _add_detector_and_images(check)
    check.add_argument(
        "--html",
        type=values.output_file,
        metavar="FILE",
        help="write a report; it embeds the worst images",
    )
    check.add_argument(
        "--no-images", action="store_true", help="leave the images out of the report"
    )
    _add_ray(check)
    _add_fps(check)


def _add_audit(commands: Any) -> None:
    audit = commands.add_parser(
        "audit", help="measure false alarms and power on clean, held-out images"
    )
    audit.set_defaults(run=batches.audit)
    _add_detector_and_images(audit)
    _add_fps(audit)


def _add_watch(commands: Any) -> None:
    watch = commands.add_parser(
        "watch",
        help="watch cameras, and announce when one goes wrong",
        epilog="@FILE stands for the arguments in FILE, one on each line, with # before a comment. Other "
        "users of the machine can read a command, so keep passwords there.",
        fromfile_prefix_chars="@",
    )
    watch.set_defaults(run=watching.watch, default_of=watch.get_default)
    watch.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a folder, a video or a stream's URL; or NAME=SOURCE",
    )
    watch.add_argument(
        "--config",
        type=values.existing_path,
        metavar="FILE",
        help="a TOML file with the feeds and their options, whose edits are followed",
    )
    watch.add_argument("--state", type=Path, metavar="DIR", help="the folder for the history")
    watch.add_argument(
        "--learn",
        type=values.span,
        metavar="SPAN",
        help="how much is normal: a duration or a number of images (default 14d; of a video file, half)",
    )
    watch.add_argument(
        "--detector",
        type=Path,
        metavar="DIR",
        help="start every feed from this saved detector, and learn nothing",
    )
    _add_allow_pickle(watch)
    watch.add_argument(
        "--fps",
        type=values.rate,
        help="frames to take from each second of video (default: its key frames, at most one a "
        "second; more of a short file)",
    )
    watch.add_argument(
        "--time-format",
        type=values.time_format,
        metavar="FORMAT",
        help="how files' names state their time, such as %%d-%%m-%%Y-%%H-%%M-%%S, or %%s for Unix time",
    )
    watch.add_argument(
        "--timezone",
        type=values.timezone,
        metavar="ZONE",
        help="the zone of the cameras' clocks, such as Europe/Berlin (default: this machine's)",
    )
    watch.add_argument(
        "--check-certificate",
        action=argparse.BooleanOptionalAction,
        help="whether a camera's TLS certificate is checked (default: only if its host has a public name)",
    )
    watch.add_argument(
        "--sensitivity",
        choices=list(SENSITIVITIES),
        help="how faint a fault is announced (default: normal, or the p_val of a --detector)",
    )
    watch.add_argument(
        "--min-duration",
        type=values.duration,
        metavar="SPAN",
        help="how long a fault or a silence must last to be an incident (default: about a minute)",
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
        "--webhook",
        action="append",
        default=[],
        metavar="URL",
        help="an HTTP address to which each announcement is posted as JSON; may be repeated",
    )
    watch.add_argument(
        "--test-alerts", action="store_true", help="send one message to each recipient, and exit"
    )
    watch.add_argument(
        "--notify-pictures", action="store_true", help="attach an incident's pictures"
    )
    watch.add_argument(
        "--keep",
        type=values.duration,
        metavar="SPAN",
        help="how long ended incidents stay (default 730d)",
    )
    watch.add_argument(
        "--metrics",
        type=values.host_and_port,
        metavar="[HOST:]PORT",
        help="where Prometheus metrics are served, or off (default 127.0.0.1:9464; off with --once)",
    )
    _add_page(watch)
    _add_ray(watch)
    add_model_options(watch)


def _add_history(commands: Any) -> None:
    history = commands.add_parser("history", help="list the feeds and their incidents")
    history.set_defaults(run=operating.history)
    history.add_argument("state", type=Path, metavar="DIR")
    form = history.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the incidents as JSON")
    form.add_argument("--readings", action="store_true", help="print each period's readings as CSV")
    _add_page(history)


def _add_accept(commands: Any) -> None:
    accept = commands.add_parser("accept", help="make a feed's present view normal")
    accept.set_defaults(run=operating.accept)
    accept.add_argument("state", type=Path, metavar="DIR")
    accept.add_argument("feed", metavar="FEED", help="its name, as history prints it")
    accept.add_argument("--undo", action="store_true", help="take the last accepted view back")


def _add_acknowledge(commands: Any) -> None:
    acknowledge = commands.add_parser("acknowledge", help="stop the daily reminders of a fault")
    acknowledge.set_defaults(run=operating.acknowledge)
    acknowledge.add_argument("state", type=Path, metavar="DIR")
    acknowledge.add_argument("feed", metavar="FEED", help="its name, or the id of one incident")


def _add_feeds(commands: Any) -> None:
    feeds = commands.add_parser("feeds", help="list the feeds; remove, rename or learn one again")
    feeds.set_defaults(run=operating.list_feeds)
    feeds.add_argument("state", type=Path, metavar="DIR")
    actions = feeds.add_subparsers(metavar="ACTION")

    remove = actions.add_parser("remove", help="forget a feed, with its incidents and pictures")
    remove.set_defaults(run=operating.remove)
    rename = actions.add_parser("rename", help="give a feed another name")
    rename.set_defaults(run=operating.rename)
    relearn = actions.add_parser(
        "relearn",
        help="learn a feed again, from now on or from chosen dates",
        epilog="Times are on the camera's clock, such as 2025-06-01 or '2025-06-01 08:00'. With only one of "
        "them, the feed's --learn gives the other.",
    )
    relearn.set_defaults(run=operating.relearn)
    for action in remove, rename, relearn:
        action.add_argument("feed", metavar="NAME")
    rename.add_argument("new_name", metavar="NEW")
    relearn.add_argument(
        "--since", type=values.first_moment, metavar="T", help="the first time to learn"
    )
    relearn.add_argument(
        "--until", type=values.last_moment, metavar="T", help="the last time or day"
    )
    for action in remove, relearn:
        action.add_argument(
            "--yes", "-y", action="store_true", help="do not ask, even at a terminal"
        )


def _add_backup(commands: Any) -> None:
    backup = commands.add_parser("backup", help="copy a state folder, even while watch runs")
    backup.set_defaults(run=operating.backup)
    backup.add_argument("state", type=Path, metavar="DIR")
    backup.add_argument("target", type=Path, metavar="COPY", help="a new folder")


def _add_ui(commands: Any) -> None:
    ui = commands.add_parser(
        "ui",
        help="serve a live page of the feeds",
        epilog="It prints its address with a new token, or with that in the variable ABN_DRIFT_TOKEN.",
    )
    ui.set_defaults(run=operating.ui)
    ui.add_argument("state", type=Path, metavar="DIR")
    ui.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: this machine alone)"
    )
    ui.add_argument(
        "--port",
        type=values.port,
        default=8765,
        metavar="N",
        help="0 takes a free one (default 8765)",
    )
    ui.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a further name under which browsers reach it, as through a proxy; may be repeated",
    )


def _add_detector_and_images(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "detector", type=values.existing_path, help="a folder written by fit or save_detector"
    )
    command.add_argument("images", type=values.existing_path, help=_IMAGES_HELP)
    command.add_argument("--json", action="store_true", help="print JSON")
    _add_allow_pickle(command)


def _add_allow_pickle(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--allow-pickle", action="store_true", help="run code stored in a detector that you trust"
    )


def _add_fps(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--fps", type=values.rate, help="frames to take from each second of a video (default: all)"
    )


def _add_ray(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--ray",
        action="store_true",
        help="compute on the Ray cluster at RAY_ADDRESS, else on a local one",
    )


def _add_page(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--html",
        type=values.output_file,
        metavar="FILE",
        help="write the page of all feeds; it embeds pictures",
    )
    command.add_argument(
        "--no-images", action="store_true", help="leave the pictures out of the page"
    )

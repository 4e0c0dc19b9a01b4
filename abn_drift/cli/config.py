"""Reading the config of `watch`. docs/config.md describes it."""

from __future__ import annotations

import argparse
import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomli
from pydantic import BaseModel, ValidationError

from ..watch import addresses
from ..watch.options import Feed, Options, Plan
from ..watch.targets import targets_of
from ..watch.urls import without_urls
from .config_keys import FeedKeys, FileKeys
from .watch_options import options_of

# A feed that names its own network inherits none of these.
_OF_NETWORK = ("model", "detector", "classes", "task", "output", "size", "mean", "std")
# These say how a network runs, so a feed may set them only beside a network of its own.
_OF_RUNTIME = ("backend", "device", "allow_pickle")
# A feed that names its own detector inherits none of these either.
_OF_LEARNING = ("learn", "backend", "device", "ignore")


def read_plan(args: argparse.Namespace) -> Plan:
    """Read the file `args.config`. Options on the command line take the place of the keys at its top."""
    path = args.config
    keys = _validated(_parsed(path), path)
    on_command_line = {
        name: value for name, value in vars(args).items() if value != args.default_of(name)
    }
    shared = {**vars(args), "ignore": [], **_given(keys), **on_command_line}
    with _locating_errors(path):
        options = _checked_options(shared)
    feeds = []
    for name, table in keys.feeds.items():
        with _locating_errors(path, f"feeds.{name}.source"):
            if not addresses.is_valid_name(name):
                raise ValueError("Expected a feed's name that is printable, and no URL.")
            address = addresses.of_source(name, table.source, options.state, path.parent)
        with _locating_errors(path, f"feeds.{name}"):
            feeds.append(_feed(address, _given(table), shared))
    return Plan(options, tuple(feeds))


def _feed(address: addresses.Address, own: dict[str, Any], shared: dict[str, Any]) -> Feed:
    """Return a feed with its `own` keys, and those of the `shared` ones that it inherits."""
    has_own_network = "model" in own or "detector" in own
    inherited = dict(shared)
    if has_own_network:
        inherited |= dict.fromkeys(_OF_NETWORK)
    elif stray := sorted(own.keys() & {*_OF_NETWORK, *_OF_RUNTIME}):
        raise ValueError(
            f"Expected a model or a detector of the feed's own beside {stray[0]}, got none. Name one, or "
            "move that key to the top of the file."
        )
    if "detector" in own:
        inherited |= {**dict.fromkeys(_OF_LEARNING), "ignore": []}
    return Feed(address, _checked_options(inherited | own), has_own_network)


def _checked_options(arguments: dict[str, Any]) -> Options:
    options = options_of(argparse.Namespace(**arguments))
    targets_of(options.notify, options.webhooks)  # It refuses a URL that cannot be used.
    return options


def _given(keys: BaseModel) -> dict[str, Any]:
    """Return the keys that a table sets, under the names of the command's arguments."""
    names = keys.model_fields_set - {"feeds", "source"}
    return {"output" if name == "model_output" else name: getattr(keys, name) for name in names}


def _parsed(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(
            f"Expected {path} in UTF-8, got another encoding. Save it as UTF-8."
        ) from None
    except tomli.TOMLDecodeError as error:
        raise ValueError(
            f"Expected TOML in {path}, but: {error}. Mend that line. Use plain spaces and straight quotes, "
            "and single quotes around a backslash."
        ) from None


def _validated(content: dict[str, Any], path: Path) -> FileKeys:
    try:
        return FileKeys.model_validate(content, context={"folder": path.parent})
    except ValidationError as error:  # Its own text repeats the values, which may be secrets.
        problems = [_describe(each["loc"], each["type"], each["msg"]) for each in error.errors()]
        raise ValueError(f"In {path.name}, {' '.join(problems)}") from None


def _describe(place: tuple[int | str, ...], kind: str, message: str) -> str:
    """Word one of pydantic's errors as the key, and then what was expected there."""
    key = ".".join(part for part in place if isinstance(part, str))
    if kind == "missing":
        message = "Expected this key, but it is missing"
    elif kind == "extra_forbidden":
        message = _describe_unknown(str(place[-1]), is_in_feed=len(place) > 1)
    message = without_urls(message.removeprefix("Value error, ")).rstrip(".")
    return f"{key}: {message[:1].upper()}{message[1:]}."


def _describe_unknown(key: str, is_in_feed: bool) -> str:
    if is_in_feed and key.replace("-", "_") in FileKeys.model_fields:
        return "Expected a key of a feed, but this holds for the whole run. Move it to the top of the file"
    known = (FeedKeys if is_in_feed else FileKeys).model_fields
    if similar := difflib.get_close_matches(key.lower(), known, 1):
        return f"Expected a known key, such as {similar[0]}"
    return f"Expected one of the keys {', '.join(sorted(known))}"


@contextmanager
def _locating_errors(path: Path, key: str = "") -> Iterator[None]:
    """Say where in the file an error lies, and write the command's options in it as keys."""
    try:
        yield
    except (ValueError, OSError) as error:
        message = re.sub(r"--([a-z-]+)", lambda match: match[1].replace("-", "_"), str(error))
        raise ValueError(f"In {path.name}{', ' if key else ''}{key}: {message}") from None

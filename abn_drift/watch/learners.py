"""The networks of a state folder: its own, and one for each model or detector that single feeds name."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xxhash

from .. import saves
from ..networks import OnnxModel
from ..store.history import FeedRecord, History
from ..store.sessions import forget_network
from .learner import Learner, is_same_detector
from .log import EXPLAINED_ERRORS
from .options import FROM_DETECTOR, Feed, Options
from .state_folder import folder_of_network

_CHUNK = 2**20  # Bytes that are hashed at a time.


class Learners:
    """Holds a `Learner` for each network, by its number. Feeds that name the same one share it.

    `options` are those of the whole run, and give the state folder's own network, which is number 0.
    """

    def __init__(self, history: History, options: Options) -> None:
        self._options = options
        self._by_number = {0: Learner(history, options)}
        self._numbers: dict[str, int] = {}  # The networks' numbers, by `_network_key`.

    def prepare(self, history: History, feeds: Sequence[Feed]) -> None:
        """Open the networks that feeds name, which may take minutes. Any one thread may call it."""
        for feed in feeds:
            name, options = feed.address.name, feed.options
            if feed.has_own_network and _network_key(options) not in self._numbers:
                try:
                    self._numbers[_network_key(options)] = self._find_or_add(history, options)
                except EXPLAINED_ERRORS as error:
                    raise ValueError(f"feeds.{name}: {error}") from error
            number = self._numbers[_network_key(options)] if feed.has_own_network else 0
            if options.ignore and self._by_number[number].given is not None:
                raise ValueError(
                    f"feeds.{name}.ignore: Expected a feed that learns, got one with a detector, whose "
                    "reference shows the whole frame. Leave out one of the two."
                )

    def number_for(self, feed: Feed, record: FeedRecord) -> int:
        """Return the network that a prepared feed is to have. If it names none, it keeps its own."""
        if feed.has_own_network:
            return self._numbers[_network_key(feed.options)]
        return 0 if record.learnt_until is None else record.network

    def get(self, history: History, number: int) -> Learner:
        """Return the learner of a network that `number_for` has given."""
        if number not in self._by_number:
            bare = Options(
                self._options.state,
                self._options.keep,
                allow_pickle=self._options.allow_pickle,
                device=self._options.device,
            )
            self._by_number[number] = Learner(history, bare, number)
        return self._by_number[number]

    def remove_unused(self, history: History) -> None:
        """Delete the networks that no feed has, and none has named in this run."""
        in_use = {*self._by_number, *(feed.network for feed in history.feeds.all())}
        for number in set(history.networks.numbers()) - in_use:
            with history.transaction():
                forget_network(history, number)
            shutil.rmtree(folder_of_network(history.folder, number), ignore_errors=True)

    def _find_or_add(self, history: History, options: Options) -> int:
        numbers = history.networks.numbers()
        if options.detector:
            option = FROM_DETECTOR
            given = saves.load(options.detector, options.allow_pickle)
            for number in numbers:
                if history.networks.option(number) == option:
                    known = self._open(history, options, number).given
                    if known is not None and is_same_detector(given, known):
                        return number
        else:
            option = _option_of_model(options)
            for number in numbers:
                if history.networks.option(number) == option:
                    self._open(history, options, number)
                    return number
        number = numbers[-1] + 1
        self._by_number[number] = Learner(history, options, number, option)
        return number

    def _open(self, history: History, options: Options, number: int) -> Learner:
        """Return the learner of a network that the history has, whichever detector the options name."""
        if number not in self._by_number:
            options = replace(options, detector=None)
            option = history.networks.option(number) if options.model else None
            self._by_number[number] = Learner(history, options, number, option)
        return self._by_number[number]


def _network_key(options: Options) -> str:
    return repr((options.detector, options.model))


def _option_of_model(options: Options) -> str:
    """Describe a feed's model by all that tells it from another. Files count by their content."""
    arguments = dict(options.model)
    model = arguments.pop("model")
    if isinstance(model, OnnxModel):
        arguments |= {"size": model.size, "mean": model.mean, "std": model.std}
        model = model.model
    if os.path.exists(model):
        model = _digest(Path(model))
    return f"--model {model} {arguments}" if arguments else f"--model {model}"


def _digest(path: Path) -> str:
    digest = xxhash.xxh3_64()
    for each in sorted([path, *path.glob("*")]):
        if each.is_file():
            with open(each, "rb") as file:
                while chunk := file.read(_CHUNK):
                    digest.update(chunk)
    return digest.hexdigest()

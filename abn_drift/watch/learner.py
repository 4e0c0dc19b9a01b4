"""How a feed gets its reference: from its first frames, on the network that all share, or from a detector."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import saves
from ..fit.options import FitOptions
from ..images.files import common_form
from ..images.form import Form
from ..images.preprocess import Preprocess
from ..images.resize import working_size
from ..networks import backends
from ..reference.detector import Detector
from ..reference.settings import Settings
from ..signals.encoder import Encoder
from ..state import State
from ..store import encoders
from ..store.allowed import UntrustedSaveError
from ..store.history import History
from ..store.sessions import has_references, write_shared_references
from ..table import Table
from .options import FROM_DETECTOR, SENSITIVITIES, Options
from .state_folder import folder_of_network


class Learner:
    """Holds a network that feeds share, and fits each one's detector.

    The first feed to be learnt trains the network, and its detector is saved in the state folder. With
    `--detector`, that one is saved there, and nothing is learnt. From then on the state folder keeps its
    network, and options that name another are refused. A built-in network takes one size and one number of
    channels, so a feed with others trains a network of its own.

    Parameters
    ----------
    history : History
    options : Options
    number : int, default=0
        The network's number within the state folder.
    option : str, optional
        How the history is to record the network. By default that is the option that names it.

    Attributes
    ----------
    given : Detector or None
        The detector that every feed starts from, if this run or an earlier one was given one.
    settings : Settings
        The settings with which feeds are fitted.
    """

    def __init__(
        self, history: History, options: Options, number: int = 0, option: str | None = None
    ) -> None:
        self._options = options
        self._number = number
        self._asked = option or _network_option(options)
        self._folder = folder_of_network(options.state, number)
        self.settings = Settings(verbose=0, device=options.device)
        self._shared: Detector | None = None  # The detector that the state folder holds.
        self._user_network: Any = None  # The network of `--model`, for the first fit.
        given = self._load(options.detector) if options.detector else None
        if has_references(history, number):
            self._resume(history, given)
        else:
            self._begin(history, given)
        self.given = self._shared if history.networks.option(number) == FROM_DETECTOR else None

    def settings_for(self, options: Options) -> Settings:
        """Return the settings of a feed that has these options."""
        settings = self.given.settings if self.given else self.settings
        if options.sensitivity is None:
            return settings
        return replace(settings, p_val=SENSITIVITIES[options.sensitivity])

    def learn(self, frames: list[Any], times: list[float], density: float) -> Detector:
        """Fit a feed's detector. Any thread may call it, but only one at a time.

        Parameters
        ----------
        frames : list of pictures
            The feed's training frames.
        times : list of float
            Their feed times.
        density : float
            The share of the feed's frames that they are.
        """
        from ..fit.detector import fit  # It is slow to import, and most runs fit nothing.

        if self._shared is None:
            # The first feed trains the built-in network, or the attention branch of the user's model.
            given = self._user_network
            backend = given.backend if given else backends.choose(self._options.backend)
            options = FitOptions(**{**self._options.model, "model": given}, times=times)
            detector = fit(frames, backend, self.settings, options, density)
            self._share(detector)
            return detector
        network = self._shared.encoder.network
        if not self._suits(common_form(frames)):
            return fit(frames, network.backend, self.settings, FitOptions(times=times), density)
        options = FitOptions(model=network, times=times)
        detector = fit(frames, network.backend, self.settings, options, density)
        if not self._shared.encoder.classes:  # The network's outputs stand for no classes.
            detector.encoder = replace(detector.encoder, classes=())
        return detector

    def dump(self, encoder: Encoder) -> State:
        """Return the state of a feed's encoder, which holds a network only if that is its own."""
        assert self._shared is not None
        is_own = encoder.network is not self._shared.encoder.network
        return encoders.dump_encoder(encoder, with_network=is_own)

    def encoder(self, state: State | None) -> Encoder:
        """Return the encoder of a state from `dump` or, given None, the shared encoder."""
        assert self._shared is not None
        if state is None:
            return self._shared.encoder
        network = self._shared.encoder.network
        if state["network"] is None:
            return encoders.encoder_on(network, state, Preprocess())
        return encoders.load_encoder(
            state, Preprocess(), None, network.backend, self.settings.device
        )

    def _suits(self, form: Form) -> bool:
        """Return whether the shared network takes frames of this form at the size and channels they need."""
        assert self._shared is not None
        spec = self._shared.encoder.spec
        if spec.own_model:
            return True
        return (working_size(form.height, form.width), form.channels) == (spec.size, spec.channels)

    def _resume(self, history: History, given: Detector | None) -> None:
        """Load the network of a state folder that has one, unless the options ask for another."""
        asked, before = self._asked, history.networks.option(self._number)
        try:
            self._shared = self._load(self._folder)
        except (ValueError, FileNotFoundError) as error:
            if isinstance(error.__cause__, UntrustedSaveError):
                raise  # The save is whole, and the message says what to do.
            raise ValueError(
                f"Expected the network of the state folder in {self._folder}, but it is damaged or missing. "
                "Nothing has been deleted. Restore the whole state folder from a backup, or start afresh "
                f"in a new one. The cause: {error.__cause__ or error}"
            ) from error
        is_other_option = asked is not None and asked != before
        is_other_detector = given is not None and not is_same_detector(given, self._shared)
        if is_other_option or is_other_detector:
            raise ValueError(
                f"Expected the network that {self._options.state} was started with "
                f"({before or 'its own'}), got another. Leave --model and --detector out, "
                "or use a new --state."
            )

    def _begin(self, history: History, given: Detector | None) -> None:
        """Set up a state folder in which no feed has been learnt yet."""
        asked, before = self._asked, history.networks.option(self._number)
        if before and not asked:
            raise ValueError(
                f"Expected {before.split()[0]} again, until {self._options.state} has learnt a feed."
            )
        # The model is opened now, so that a wrong name is not found in two weeks.
        if given is None:
            from ..fit.encoder import given_network

            model = self._options.model
            backend = backends.choose(self._options.backend, model.get("model"))
            self._user_network = given_network(FitOptions(**model), backend, self._options.device)
        # A network that a killed run has left may have trained on frames that will be learnt again.
        shutil.rmtree(self._folder, ignore_errors=True)
        if given is not None:
            self._share(given)
        with history.transaction():
            history.networks.set_option(self._number, asked)
            if given is not None:
                write_shared_references(history, self._number, given.references)

    def _share(self, detector: Detector) -> None:
        saves.save(detector, self._folder)
        self._shared = detector

    def _load(self, folder: Path) -> Detector:
        return saves.load(folder, self._options.allow_pickle)


def is_same_detector(one: Detector, other: Detector) -> bool:
    """Return whether two detectors have the same encoder, and the same rows in each condition.

    It compares what has been loaded, so the answer does not depend on the format of either save.
    """
    if one.encoder.identity != other.encoder.identity:
        return False
    conditions = one.references.conditions
    other_conditions = other.references.conditions
    if len(conditions) != len(other_conditions):
        return False
    return all(_are_equal(a.rows, b.rows) for a, b in zip(conditions, other_conditions))


def _are_equal(one: Table, other: Table) -> bool:
    if one.columns.keys() != other.columns.keys():
        return False
    return all(
        np.array_equal(column, other[name], equal_nan=column.dtype.kind == "f")
        for name, column in one.columns.items()
    )


def _network_option(options: Options) -> str | None:
    """Return the option that names a network, as the history records it, or None if there is none."""
    if options.detector:
        return FROM_DETECTOR
    if options.model:
        return f"--model {options.model['model']}"
    return None

"""Which causes the classifier finds in a batch, beyond what it finds in the reference."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..simulate.kinds import NEW_CONDITIONS, NO_FAULT
from ..stats.contrasts import ByClass
from .facts import FEWEST_FRAMES

# A kind is significant, or likely, if its probability rose by this many standard errors.
SIGNIFICANT = 4.5
LIKELY = 2.5
# A fault may lie in only a part of a batch, so it is sought in these shares of the images.
_SHARES = np.array([1, 0.5, 0.25, 0.125])
_FULL_BATCH = 12  # A batch with fewer images is treated as a part of one.
# Faults of all kinds together must leave this share of the doubt that a single kind may.
_DOUBT_OF_ANY = 0.4
_TRACE_OF_WEATHER = 0.05  # Weather shows if the probability of new conditions rose by this much.
_MINOR = 0.1  # A kind with less than this share of the first one's rise is no suspect.
# A rise is measured toward this. It is over 1, since the usual probability can be 1.
_CERTAIN = 1.01
_TINY = 1e-9  # It keeps a sum of weights from being 0.

# Arrays here have a column for each kind, and then one for all the faults together.
_KINDS, _ANY_FAULT = slice(-1), -1
_WHOLE, _HALF = 0, 1  # These are the rows of the first two of `_SHARES`.


class Evidence(NamedTuple):
    """What the probabilities of the causes say of a batch.

    A probability's *rise* is the share of the way that it has gone from its usual value to 1.

    Attributes
    ----------
    shows_fault : bool
        Whether the faults rose by more than chance or the weather explain, in some share of the images.
    is_steady : bool
        Whether they did so in three quarters of the images, or one kind did in half of them.
    steady_rise : float
        The rise of all faults together that three quarters of the images reach.
    significant, likely : list of str
        The kinds that rose by `SIGNIFICANT`, and by `LIKELY`, standard errors, the largest rise first.
    suspects : list of str
        The faults that rose in the `worst` images, the one that rose most first.
    lead : float
        The first suspect's share of the rise of all faults there.
    worst : ndarray
        The indices of the images that show the fault.
    """

    shows_fault: bool
    is_steady: bool
    steady_rise: float
    significant: list[str]
    likely: list[str]
    suspects: list[str]
    lead: float
    worst: np.ndarray


class UsualProbabilities:
    """The probabilities of the causes in a reference, which those of a batch are weighed against.

    Parameters
    ----------
    kinds : list of str
        The classifier's classes, of which the first is "clean".
    probabilities : ndarray of shape (n_rows, n_kinds)
    classes : ndarray of shape (n_rows,)
        Each row's predicted class. Images are compared within their class, so that another mix of
        classes looks like no fault.
    min_rise : float
        The least rise that counts in a whole batch, however significant less would be.
    """

    def __init__(
        self, kinds: list[str], probabilities: np.ndarray, classes: np.ndarray, min_rise: float
    ) -> None:
        self._kinds = np.array(kinds)
        self._is_fault = ~np.isin(self._kinds, NO_FAULT)
        self._min_rise = min_rise
        values = self._with_any_fault(probabilities)
        self._by_class = ByClass.fit(values, classes)
        sizes = np.ceil(_SHARES * len(values)).astype(int)
        self._usual_tops = _top_means(self._rises(values, classes), sizes)

    def weigh(self, probabilities: np.ndarray, classes: np.ndarray, min_errors: float) -> Evidence:
        """Return the evidence in a batch's probabilities, of shape (n_images, n_kinds).

        A fault counts only if it rose by `min_errors` standard errors.
        """
        n = len(probabilities)
        values = self._with_any_fault(probabilities)
        excess, errors = self._by_class.excess(values, classes)
        rises = self._rises(values, classes)
        sizes = np.maximum(np.ceil(_SHARES * n), min(FEWEST_FRAMES, n)).astype(int)

        # Each of these has a row for each of the shares.
        tops = _rise(_top_means(rises, sizes), self._usual_tops)
        needed = self._needed_rises(n)
        is_counted = (errors > min_errors) & np.append(self._is_fault, True)
        is_shown = (tops > needed) & is_counted

        steady_rise = float(np.quantile(rises[:, _ANY_FAULT], 0.25))
        is_in_most = steady_rise > needed[_WHOLE, 0] and is_counted[_ANY_FAULT]
        is_shown_in_share = is_shown.any(1)
        # A fault that nobody simulated looks a little like several. So does weather, which shows as such too.
        weather = excess[_KINDS][self._kinds == NEW_CONDITIONS].sum()
        if is_in_most and weather < _TRACE_OF_WEATHER:
            is_shown_in_share[_WHOLE] = True

        # The worst images are the largest share that shows a fault, or else all.
        n_worst = sizes[is_shown_in_share.argmax()]
        worst = np.argsort(-rises[:, _ANY_FAULT], kind="stable")[:n_worst]
        excess, errors = excess[_KINDS], errors[_KINDS]
        votes = self._votes(values[worst], classes[worst], errors)

        excess[0] = 0  # More of "clean" is no cause.
        is_significant = (errors > SIGNIFICANT) & (tops[_WHOLE, _KINDS] > self._min_rise)
        return Evidence(
            shows_fault=bool(is_shown_in_share.any()),
            is_steady=bool(is_in_most or is_shown[_HALF, _KINDS].any()),
            steady_rise=steady_rise,
            significant=self._ranked(np.where(is_significant, excess, 0)),
            likely=self._ranked(np.where(errors > LIKELY, excess, 0)),
            suspects=self._ranked(votes),
            lead=float(votes.max() / (votes.sum() + _TINY)),
            worst=np.sort(worst),
        )

    def _votes(self, values: np.ndarray, classes: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Return how far each fault's probability rose in the worst images, with shape (n_kinds,).

        Each image counts as far as it is faulty. A fault that is not likely in the whole batch, by its
        standard `errors` there, gets no vote.
        """
        beyond_usual = values - self._by_class.means_of(classes)
        votes = np.average(beyond_usual, axis=0, weights=values[:, _ANY_FAULT] + _TINY)[_KINDS]
        return np.where(self._is_fault & (errors > LIKELY), votes.clip(0), 0)

    def _with_any_fault(self, probabilities: np.ndarray) -> np.ndarray:
        return np.column_stack([probabilities, probabilities[:, self._is_fault].sum(1)])

    def _rises(self, values: np.ndarray, classes: np.ndarray) -> np.ndarray:
        usual = self._by_class.means_of(classes)
        return _rise(values, usual)

    def _needed_rises(self, n_images: int) -> np.ndarray:
        """Return the rise that each kind, and all faults together, need in each share of a batch.

        The fewer the images, the less doubt they may leave, since weather can pass for any fault in a few.
        """
        shares = _SHARES * np.sqrt(min(n_images / _FULL_BATCH, 1))
        # With no least rise there is no weather, and the standard errors allow for the size.
        if not self._min_rise:
            shares = np.ones_like(shares)
        doubt = (1 - self._min_rise) * shares**1.5
        of_columns = np.append(np.ones(len(self._kinds)), _DOUBT_OF_ANY)
        return 1 - np.outer(doubt, of_columns)

    def _ranked(self, rises: np.ndarray) -> list[str]:
        """Return the kinds by their rises, the largest first, without the minor ones."""
        order = np.argsort(-rises, kind="stable")
        return self._kinds[order[rises[order] > _MINOR * rises.max()]].tolist()


def _rise(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Return the share of the way that probabilities have gone from their usual values to certainty."""
    return (values - usual) / (_CERTAIN - usual)


def _top_means(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the mean of each column's k highest values, with a row for each k in `sizes`."""
    descending = -np.sort(-values, axis=0)
    return np.cumsum(descending, axis=0)[sizes - 1] / sizes[:, None]

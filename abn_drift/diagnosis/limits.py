"""How much evidence a diagnosis needs. That depends on whether the images come in periods.

Separate images differ from their reference by chance alone, which standard errors allow for. A day or a
lot differs in ways of its own, and its weather can pass for a little of any fault.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..calibration.base import Calibration


class Limits(NamedTuple):
    """The limits of the diagnoser's rules.

    Attributes
    ----------
    blank_share : float
        The view is covered if more than this share of the images are blank.
    faulty_share : float
        There is a fault, named or not, if this share of the images have a fault score over its ceiling.
    min_rise : float
        A fault's probability must rise by this share of the way to 1, however significant less would be.
    min_lead : float
        A fault is named only if it has over this share of the rise of all faults.
    mix_level : float
        The level at which the classes' shares must differ. It only chooses among the causes of an alarm.
    novel_errors : float
        The images are unfamiliar if the model's features lie further out by this many standard errors.
    rise_of_novelty : float
        They are also unfamiliar if novel images have become commoner by this many standard errors, or if
        a test of novelty has fired.
    min_new_conditions : float
        Novel images are put down to new conditions only if those show in this share of the batch.
    """

    blank_share: float
    faulty_share: float
    min_rise: float
    min_lead: float
    mix_level: float
    novel_errors: float
    rise_of_novelty: float
    min_new_conditions: float


_NEVER = math.inf  # No evidence reaches this limit, so its rule does not apply.

_FOR_INDEPENDENT_IMAGES = Limits(
    blank_share=0.5,
    faulty_share=0.03,
    min_rise=0.0,
    min_lead=1 / 3,
    mix_level=0.1,
    novel_errors=6.75,
    rise_of_novelty=2.0,
    min_new_conditions=0.3,
)
# A feed's nights may be blank, and a season lifts the scores and the novelty of every frame.
_FOR_PERIODS = Limits(
    blank_share=0.9,
    faulty_share=_NEVER,
    min_rise=0.45,
    min_lead=0.6,
    mix_level=1e-3,
    novel_errors=_NEVER,
    rise_of_novelty=_NEVER,
    min_new_conditions=0.0,
)
# Stated groups are mostly lots, which have no season. So a plain rise of novelty names an alarm's
# cause, even if its own test has not fired at its small share of `p_val`.
_FOR_STATED_GROUPS = _FOR_PERIODS._replace(rise_of_novelty=6.0)


def limits_for(calibration: Calibration) -> Limits:
    """Return the limits that suit the way in which a reference's images depend on each other."""
    if calibration.is_exchangeable:
        return _FOR_INDEPENDENT_IMAGES
    if calibration.n_stated_groups is None:
        return _FOR_PERIODS
    return _FOR_STATED_GROUPS

"""How much evidence a diagnosis needs. That depends on whether the images come in periods.

Separate images differ from their reference by chance alone, which standard errors allow for. A day or a
lot differs in ways of its own, and its weather can pass for a little of any fault.
"""

from __future__ import annotations

from typing import NamedTuple


class Limits(NamedTuple):
    """The limits of the diagnoser's rules.

    Attributes
    ----------
    blank_share : float
        Over this share of blank images is a covered view.
    faulty_share : float
        This share of images with a fault score over its ceiling is a fault, named or not.
    min_rise : float
        A fault's probability must rise by this share of the way to 1, however significant less would be.
    min_lead : float
        A fault is named only if it has over this share of the rise of all faults.
    mix_level : float
        The level at which the classes' shares must differ. It only chooses among the causes of an alarm.
    novel_errors : float
        By so many standard errors the model must find the images stranger, for them to be unfamiliar.
    rise_of_novelty : float
        Or by so many the share of novel images must have grown, unless their own test has fired.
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


# By the name of the calibration.
LIMITS = {
    "independent": Limits(
        blank_share=0.5,
        faulty_share=0.03,
        min_rise=0.0,
        min_lead=1 / 3,
        mix_level=0.1,
        novel_errors=6.75,
        rise_of_novelty=2.0,
        min_new_conditions=0.3,
    ),
    # A feed's nights may be blank. A season lifts the scores and the novelty of every frame, so those
    # three rules never apply.
    "periods": Limits(
        blank_share=0.9,
        faulty_share=float("inf"),
        min_rise=0.45,
        min_lead=0.6,
        mix_level=1e-3,
        novel_errors=float("inf"),
        rise_of_novelty=float("inf"),
        min_new_conditions=0.0,
    ),
}
# Stated groups are mostly lots, which have no season. So a plain rise of novelty names an alarm's
# cause, even if its own test has not fired at its small share of `p_val`.
OF_STATED_GROUPS = LIMITS["periods"]._replace(rise_of_novelty=6.0)

"""Tracks the values in a source as it is read, and checks their scale against the reference's."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..cautions import caution
from .form import Range
from .pictures import DecodedPicture
from .spec import ImageSpec

# A user's function may bring bytes and fractions to one scale. It has not, if its results span a range
# this many times wider or narrower than the reference's. The factor lies midway between 1 and 255 on
# a log scale.
_WRONG_SCALE_FACTOR = 16


class ValuesSeen(NamedTuple):
    """What is known of the values in the images that have been read.

    Attributes
    ----------
    given : Range
        The values before the user's functions, where those could be measured.
    form : Range
        The values after them.
    eight_bit_file : name or None
        The first file that has 8 bits.
    other_scale_file : name or None
        The first file that has values over 255, or fractions within 0-1.
    """

    given: Range = Range()
    form: Range = Range()
    eight_bit_file: Any = None
    other_scale_file: Any = None

    @classmethod
    def of_pictures(cls, decoded: list[DecodedPicture], names: list[Any]) -> ValuesSeen:
        """Summarise some pictures, which have not been through any function of the user's."""
        total = Range()
        eight_bit = []
        other_scale = []
        for picture, name in zip(decoded, names):
            total += picture.value_range
            if picture.bits == 8:
                eight_bit.append(name)
            if picture.value_range.high > 255 or picture.value_range.scale == "unit":
                other_scale.append(name)
        return cls(total, total, _first_known(*eight_bit), _first_known(*other_scale))

    def join(self, later: ValuesSeen) -> ValuesSeen:
        """Add what was seen in later images."""
        return ValuesSeen(
            self.given + later.given,
            self.form + later.form,
            _first_known(self.eight_bit_file, later.eight_bit_file),
            _first_known(self.other_scale_file, later.other_scale_file),
        )

    @property
    def mixed_depths(self) -> str | None:
        """A clause that names two files on different scales, or None if there are no such two."""
        if self.eight_bit_file is None or self.other_scale_file is None:
            return None
        return (
            f"image {self.eight_bit_file} has 8 bits, and image {self.other_scale_file} has "
            "another scale"
        )

    def check(self, spec: ImageSpec) -> None:
        """Refuse bytes against a reference of fractions or the reverse, and warn of mixed bit depths."""
        spec.form.check_range(self.form)
        if spec.given and not spec.transform:
            relative_width = (self.form.high - self.form.low) / (spec.form.white - spec.form.black)
            if not 1 / _WRONG_SCALE_FACTOR < relative_width < _WRONG_SCALE_FACTOR:
                spec.given.check_range(self.given)
        if self.mixed_depths:
            caution(f"Files count at face value, but {self.mixed_depths}. That will read as drift.")


def _first_known(*names: Any) -> Any:
    """Return the first name that is not None, or else None. The index 0 is a name too."""
    return next((name for name in names if name is not None), None)

"""Makes files come out as the reference's images did, where those came already transformed.

A reference of tensors, or from a folder data set, has been through a pipeline. A later batch of files
must go through the very same one, or the difference would be found as drift.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..cautions import caution
from .datasets import candidate_transforms
from .form import Range
from .pictures import Views
from .reading import read
from .spec import ImageSpec
from .transform import Transform, made_up_pixels

_TRIAL_BATCH_SIZE = 4  # Batches are small, since a trial ends at the first batch that matches.


def for_files(
    spec: ImageSpec,
    x_ref: Any,
    function: Callable[..., Any] | None,
    may_pickle: bool,
    is_in_reference: Callable[[Views], bool],
) -> ImageSpec:
    """Complete a spec with the transform that files need.

    The transform is the user's, or else a folder data set's own. For such a data set, it must
    reproduce reference images from its files. If none does, the spec refuses files.

    Parameters
    ----------
    spec : ImageSpec
        The spec that was inferred from `x_ref`.
    x_ref : source
        Only its attributes are inspected, so it is not read a second time.
    function : callable or None
        The user's `transform`.
    may_pickle : bool
        Whether the detector may keep a data set's function, which it would have to save as a pickle.
    is_in_reference : callable
        Says whether any image in a batch of views is one of the reference's.
    """
    candidates, files = candidate_transforms(x_ref)
    # Where the spec has a transform already, the reference went through that.
    stated = None
    if function and not spec.transform:
        stated = Transform(function, "pillow")
    if not files:
        return _with_transform(spec, stated)
    if spec.preprocess.has_functions:
        return spec

    if spec.processor or spec.transform:
        candidates = []
    # With a function, a reference of bytes would be transformed again when it came back as arrays.
    may_adopt_function = may_pickle and spec.given_type != "uint8"
    if function or not may_adopt_function:
        candidates = [each for each in candidates if each.function is None]

    trial = _Trial(spec, files, is_in_reference)
    if function:
        return _with_stated_transform(trial, stated, candidates)
    matching = trial.first_match([*filter(_can_be_pickled, candidates), None])
    return matching or replace(spec, takes_files=False)


@dataclass(frozen=True)
class _Trial:
    """Tries transforms on some of a data set's files, to find one that gives reference images."""

    spec: ImageSpec
    files: list[str]
    is_in_reference: Callable[[Views], bool]

    def first_match(self, transforms: list[Transform | None]) -> ImageSpec | None:
        """Return the spec with the first transform that turns a file into a reference image, or else None.

        An entry of None tries the spec as it is.
        """
        for transform in transforms:
            try:
                spec = _with_transform(self.spec, transform)
                batches = read(self.files, spec, _TRIAL_BATCH_SIZE)
                if any(self.is_in_reference(batch.views) for batch in batches):
                    return spec
            except Exception:  # The data set's code may raise anything.
                continue
        return None


def _with_stated_transform(
    trial: _Trial, stated: Transform | None, keras_transforms: list[Transform]
) -> ImageSpec:
    """Use the user's transform if it matches the data set, and else Keras's reading if that does."""
    if matching := trial.first_match([stated]):
        return matching
    if matching := trial.first_match([*keras_transforms]):
        caution(
            "transform= does not quite repeat the data set's images, so files are read as Keras "
            "reads them."
        )
        return matching
    raise ValueError(
        "Expected transform= to make of a file what the reference's data set makes of it, but they "
        "differ. Give both the same one, without augmentation, or pass the folder itself."
    )


def _can_be_pickled(transform: Transform) -> bool:
    try:
        pickle.dumps(transform)
    except Exception:  # The data set's code may raise anything.
        return False
    return True


def _with_transform(spec: ImageSpec, transform: Transform | None) -> ImageSpec:
    """Fit a transform to the reference's form, and add it to the spec."""
    if transform is None:
        return spec
    form = spec.form
    if transform.function is None:
        resizing = replace(transform, channels=form.channels, size=(form.height, form.width))
        return replace(spec, transform=resizing)
    pixels = made_up_pixels(form.height, form.width)
    transform = transform.fitted(pixels, form)
    result = transform(pixels[..., : transform.channels])
    gives_fractions = Range.of(result[None], ["made up"]).scale == "unit"
    if gives_fractions != (form.scale == "unit"):
        raise ValueError(
            "Expected a reference of floats to have been through transform=, but only one of the two "
            "gives fractions in 0-1. Pass the images as files or uint8, or as the transform leaves them."
        )
    return replace(spec, transform=transform)

"""Infers the image spec from a reference, in the one pass that a generator allows.

The first chunk settles every shape. The range of the values is known only after the last.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from . import pictures
from .files import common_form
from .form import MAX_PIXELS, Form, Range, as_type
from .held import in_8_bits
from .preprocess import BATCH_ADVICE
from .reading import Batch, OpenSource, open_source, read_batches
from .resize import working_size
from .spec import ImageSpec
from .transform import Transform, as_pil_images
from .values_seen import ValuesSeen

# A hub model gets bytes and fractions as its users would pass them, however dark the reference is.
_MODEL_RANGES = {"bytes": (0.0, 255.0), "unit": (0.0, 1.0)}
# With native crops from before a transform, images that come transformed must be refused. That is
# worth it only if the transform shrinks them at least this much.
_MIN_SHRINK_FOR_NATIVE_CROPS = 2


def infer_spec(
    x: Any,
    wanted: ImageSpec,
    take: Callable[[Batch, ImageSpec], None],
    batch_size: int,
    verbose: int = 0,
    preprocessed: bool = False,
) -> tuple[ImageSpec, list[str]]:
    """Read a reference once, and complete an image spec from it.

    Parameters
    ----------
    x : source
        The reference.
    wanted : ImageSpec
        What the user and the model have fixed.
    take : callable
        Receives each batch, and the spec with the range of the values that have been read so far.
    batch_size : int
    verbose : int
        If it is not 0, a slow read shows a progress bar.
    preprocessed : bool
        Whether `x` has been through the `preprocess_fn` already. It then says nothing of how later
        images will come, so `wanted.given` stays as it is.

    Returns
    -------
    spec : ImageSpec
    folders : list of str
        The reference's subfolders in sorted order, if every image lies in one.
    """
    skips_function = preprocessed and wanted.preprocess.function is not None
    spec = wanted
    if skips_function:
        spec = replace(spec, given=None, preprocess=spec.preprocess._replace(function=None))
    source = open_source(x, replace(wanted, given=spec.given), batch_size)
    if _is_already_transformed(source, spec):
        spec = replace(spec, transform=None)
    spec = _with_shapes(spec, source)

    for batch in read_batches(source, spec, verbose, frames=True):
        if batch.seen.mixed_depths:
            raise ValueError(
                f"Expected a reference of one depth, but {batch.seen.mixed_depths}. Files count at "
                "face value, so convert one kind to the other."
            )
        take(batch, _with_range(spec, batch.seen.form))

    spec = _with_range(spec, batch.seen.form)
    if skips_function:
        spec = replace(
            spec, preprocess=wanted.preprocess, given=wanted.given, given_type=wanted.given_type
        )
    else:
        spec = replace(spec, given=_given_with_range(spec, batch.seen))
    return spec, sorted(set(source.folders or ()))


def _is_already_transformed(source: OpenSource, spec: ImageSpec) -> bool:
    """Return whether the source holds arrays that the user's `transform` has been applied to."""
    if spec.transform is None or source.pictures:
        return False
    return not spec.transform.takes(source.first.images)


def _with_range(spec: ImageSpec, observed: Range) -> ImageSpec:
    """Return the spec with the black and white of some values that left the user's functions."""
    form = spec.form.with_range(observed)
    model_range = _MODEL_RANGES.get(form.scale, (form.black, form.white))
    return replace(spec, form=form, model_range=model_range)


def _given_with_range(spec: ImageSpec, seen: ValuesSeen) -> Form | None:
    """Return the form of the images as they come, with their range where that was measured."""
    if not spec.has_functions:
        return spec.form
    was_measured = seen.given != Range()
    if spec.given and was_measured:
        return spec.given.with_range(seen.given)
    return spec.given


def _with_shapes(spec: ImageSpec, source: OpenSource) -> ImageSpec:
    """Fill in all that the first chunk shows, which is everything but the range of the values."""
    from_pictures = source.pictures is not None
    given: Form | None
    if source.pictures is not None:
        files = source.pictures
        if spec.transform:  # It takes PIL images, which cannot hold deep colours.
            files = list(map(in_8_bits, files))
        given = _form_of_pictures(files, spec)
        images = _decode_first(files[0], given, spec)
    else:
        images = source.first.images
        given = _form_of_array(images, spec)
    spec = replace(spec, given=given)
    if given:
        spec = replace(spec, given_type=images.dtype.name if images.dtype.kind in "iuf" else "f")

    spec = _with_form(spec, images, from_pictures)
    spec = _with_working_size(spec, from_pictures)
    spec = replace(spec, detail=_stage_of_native_crops(spec, from_pictures))
    if spec.processor and not spec.input_size:
        resized = spec.processor.resized(np.zeros((1, *spec.form.shape), np.uint8))
        spec = replace(spec, input_size=resized.shape[1:3])
    return spec


def _form_of_pictures(files: list[Any], spec: ImageSpec) -> Form:
    """Return the pictures' common form, unless `input_shape` or a given ABN overrides it."""
    form = common_form(files)
    if spec.given:
        form = replace(spec.given, backdrop=form.backdrop)
    if spec.channels and not spec.has_functions:
        form = replace(form, channels=spec.channels)
    return form


def _decode_first(picture: Any, given: Form, spec: ImageSpec) -> np.ndarray:
    """Decode a picture as a batch of one, as the user's functions would get it."""
    pixels, _ = pictures.load(picture, given, spec.file_reader)
    if spec.transform:
        return pictures.conform(pixels, given, pixels.dtype)
    return spec.for_function(pixels, given)


def _form_of_array(images: Any, spec: ImageSpec) -> Form | None:
    """Return the form of a chunk, or None if only the user's functions can make images of it."""
    if not isinstance(images, np.ndarray) or images.ndim not in (3, 4):
        return None
    if spec.given and not spec.given.fits(images.shape[1:]):
        raise ValueError(
            f"Expected x_ref to have the input_shape {spec.given.shape}, got "
            f"{images.shape[1:]}. Correct input_shape, or leave it out."
        )
    return Form.of(images)


def _with_form(spec: ImageSpec, images: Any, from_pictures: bool) -> ImageSpec:
    """Run the user's functions on the first images, and note the form of the result."""
    if spec.transform and spec.given:
        first = spec.given.channels_last(images[:1])[0]
        if not from_pictures:
            first = np.atleast_3d(np.asarray(as_pil_images(images[:1])[0]))
        transform = spec.transform.fitted(first)
        height, width, channels = transform(first).shape
        return replace(spec, transform=transform, form=Form(height, width, channels))
    is_unchanged = from_pictures and not spec.has_functions
    if is_unchanged and spec.given:
        return replace(spec, form=spec.given)
    return replace(spec, form=Form.of(_preprocess_first(spec, images)))


def _preprocess_first(spec: ImageSpec, images: Any) -> np.ndarray:
    """Apply the user's functions, and say so if a `preprocess_fn` should have been a `transform`."""
    try:
        return spec.preprocess(images)[0]
    except Exception as error:  # The user's code may raise anything.
        if _works_as_transform(spec, images):
            raise TypeError(
                f"Expected preprocess_fn to take a batch, but it raised {error!r}. {BATCH_ADVICE}"
            ) from error
        raise


def _works_as_transform(spec: ImageSpec, images: Any) -> bool:
    """Return whether the user's `preprocess_fn` works on one PIL image, as a `transform` would."""
    if not spec.given or not spec.preprocess.function:
        return False
    try:
        first = as_type(spec.given.channels_last(images[:1])[0], np.uint8)
        Transform(spec.preprocess.function).fitted(first)
    except Exception:  # The user's code may raise anything.
        return False
    return True


def _with_working_size(spec: ImageSpec, from_pictures: bool) -> ImageSpec:
    """Set the working size and channels, or check the images against those of a given ABN."""
    height, width, channels = spec.form.shape
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"Expected at most {MAX_PIXELS:,} pixels, got {height}x{width}. Crop or shrink."
        )
    size = working_size(height, width)
    is_fixed_by_abn = spec.channels > 0
    if not is_fixed_by_abn:
        return replace(spec, size=size, channels=channels)
    # Pictures are stretched to fit. Arrays never are.
    size_fits = from_pictures or size == spec.size
    if channels != spec.channels or not size_fits:
        raise ValueError(
            f"Expected images for an ABN that takes {(*spec.size, spec.channels)}, got "
            f"{spec.form.shape}. Convert them, or train an ABN on them."
        )
    return spec


def _stage_of_native_crops(spec: ImageSpec, from_pictures: bool) -> str | None:
    """Choose `ImageSpec.detail`.

    A file's own pixels say more about focus and noise than what a user's function leaves of them.
    """
    stage, side = "form", _longer_side(spec.form)
    if spec.given:
        given_side = _longer_side(spec.given)
        if spec.transform:
            crops_before_functions = given_side >= _MIN_SHRINK_FOR_NATIVE_CROPS * side
        else:
            crops_before_functions = from_pictures and spec.has_functions
        if crops_before_functions:
            stage, side = "given", given_side
    return stage if side > max(spec.size) else None


def _longer_side(form: Form) -> int:
    return max(form.height, form.width)

"""Finds the files behind torchvision's and Keras's folder data sets, and how those read them.

Data sets are recognised by their attributes, so that neither framework need be imported.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

from .transform import Transform

# How many of a data set's files a transform is tried on. One would not do, since a loader may have
# left some out of the reference.
_N_SAMPLE_FILES = 20
# The steps of a tf.data pipeline that leave its images as they are.
_NEUTRAL_STEPS = ("Prefetch", "Cache", "Options")
# The usual rescalings of 0-255, as (factor, offset): none, to 0-1, and to between -1 and 1.
_RESCALINGS = ((1.0, 0.0), (1 / 255, 0.0), (1 / 127.5, -1.0))


class KerasFiles(NamedTuple):
    """The paths of a Keras data set's files, and their class indices if all have one."""

    paths: list[str]
    labels: list[int] | None


def keras_files(x: Any, through_any_step: bool = False) -> KerasFiles | None:
    """List the files of a data set that `image_dataset_from_directory` made.

    Returns None for any other source. Unless `through_any_step` is set, it also returns None if a
    later step of the pipeline, such as a `map`, may have changed the images.
    """
    while _is_tf_dataset(x) and not hasattr(x, "file_paths"):
        is_neutral = any(step in type(x).__name__ for step in _NEUTRAL_STEPS)
        if not (is_neutral or through_any_step):
            return None
        x = getattr(x, "_input_dataset", None)
    if not _is_tf_dataset(x):
        return None
    paths = list(x.file_paths)
    return KerasFiles(paths, _class_indices(paths, x.class_names or []))


def candidate_transforms(x: Any) -> tuple[list[Transform], list[str]]:
    """Guess what a folder data set does to each of its files.

    Returns
    -------
    transforms : list of Transform
        The candidates. The list is empty if `x` is no folder data set.
    paths : list of str
        Some of the data set's files, to try the candidates on.
    """
    files = keras_files(x, through_any_step=True)
    if files is None:
        return _torchvision_candidates(x)
    half = _N_SAMPLE_FILES // 2
    step = math.ceil(len(files.paths) / half)
    first_and_spaced = [*files.paths[:half], *files.paths[::step]]
    transforms = [Transform(None, "keras", rescaling=rescaling) for rescaling in _RESCALINGS]
    return transforms, list(dict.fromkeys(first_and_spaced))


def _torchvision_candidates(x: Any) -> tuple[list[Transform], list[str]]:
    """Return the transform and the first files of an `ImageFolder`, inside any loaders and subsets."""
    indices = list(range(_N_SAMPLE_FILES))
    while hasattr(x, "dataset"):
        if hasattr(x, "indices"):
            indices = [int(x.indices[i]) for i in indices if i < len(x.indices)]
        x = x.dataset
    is_image_folder = hasattr(x, "samples") and hasattr(x, "loader")
    if not is_image_folder or not getattr(x, "transform", None):
        return [], []
    paths = [x.samples[i][0] for i in indices if i < len(x.samples)]
    return [Transform(x.transform, "pillow")], paths


def _is_tf_dataset(x: Any) -> bool:
    return hasattr(x, "element_spec")


def _class_indices(paths: list[str], class_names: list[str]) -> list[int] | None:
    """Label each path by its innermost folder that is a class, or return None if one has none."""
    index_of = {name: index for index, name in enumerate(class_names)}
    labels = []
    for path in paths:
        classes = [folder for folder in Path(path).parts[:-1] if folder in index_of]
        if not classes:
            return None
        labels.append(index_of[classes[-1]])
    return labels

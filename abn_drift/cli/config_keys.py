"""The keys of the config of `watch`, and their types. Each is named as the command's argument is stored."""

from __future__ import annotations

import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasGenerator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationInfo,
)

from ..store.history import Box
from . import values

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_MOST_IGNORED = 0.9  # The share of the frame that the ignored areas may add up to.


def _with_variables(text: str) -> str:
    """Replace each ${NAME} from the environment. As a URL's login or parameter, it is percent-encoded."""

    def value_of(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"Expected the environment variable {match[1]}, but it is not set")
        before, after = text[: match.start()], text[match.end() :]
        is_in_login = re.search(r"://[^/@]*$", before) and re.match(r"[^/]*@", after)
        is_parameter = re.search(r"://.*[?&][\w-]+=$", before)
        value = os.environ[match[1]]
        if is_in_login or is_parameter:
            return quote(value, safe="", errors="surrogateescape")
        return value

    return _VARIABLE.sub(value_of, text)


def _as_argument(convert: Callable[[str], Any]) -> BeforeValidator:
    """Return the validator that reads a text or a number as the command line does."""

    def validate(value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, (str, int, float)):
            raise ValueError("Expected a text or a number")
        try:
            return convert(_with_variables(str(value)))
        except ArgumentTypeError as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(validate)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _beside_file(text: str, info: ValidationInfo) -> Path:
    """Return a path in full. A relative one starts at the config's folder."""
    assert info.context is not None
    return Path(os.path.abspath(info.context["folder"] / os.path.expanduser(text)))


def _beside_file_if_there(text: str, info: ValidationInfo) -> str:
    """Return the full path of a model's file or folder. Any other text is a name on a hub, and stays."""
    path = _beside_file(text, info)
    return str(path) if path.exists() or path.suffix == ".onnx" else text


def _output_file(path: Path) -> Path:
    try:
        return values.output_file(str(path))
    except ArgumentTypeError as error:
        raise ValueError(str(error)) from None


def _as_areas(value: Any) -> Any:
    """Add the outer brackets, if a single area was written without them."""
    is_one_area = isinstance(value, list) and value and not isinstance(value[0], list)
    return [value] if is_one_area else value


def _checked_areas(areas: list[list[float]]) -> list[Box]:
    boxes = []
    for area in areas:
        if len(area) != 4 or not (0 <= area[0] < area[2] <= 1 and 0 <= area[1] < area[3] <= 1):
            raise ValueError(
                "Expected each area as [left, top, right, bottom], in fractions of the frame from 0 to 1, "
                f"got {area}"
            )
        boxes.append((area[0], area[1], area[2], area[3]))
    if sum((right - left) * (bottom - top) for left, top, right, bottom in boxes) > _MOST_IGNORED:
        raise ValueError(f"Expected areas that add up to at most {_MOST_IGNORED:.0%} of the frame")
    return boxes


def _spellings(key: str) -> AliasChoices:
    return AliasChoices(key, key.replace("_", "-"))


_Text = Annotated[str, Field(min_length=1), AfterValidator(_with_variables)]
_Texts = Annotated[list[_Text], BeforeValidator(_as_list)]
_Path = Annotated[_Text, AfterValidator(_beside_file)]
_Numbers = Annotated[list[float], BeforeValidator(_as_list)]


class _SharedKeys(BaseModel):
    """The keys that a feed can have, and that hold for all feeds at the top of the file.

    Only those that the file sets are used, so the defaults are those of the command line.
    """

    model_config = ConfigDict(
        extra="forbid",
        alias_generator=AliasGenerator(validation_alias=_spellings),
        protected_namespaces=(),
    )

    learn: Annotated[Any, _as_argument(values.span)] = None
    fps: Annotated[Any, _as_argument(values.rate)] = None
    time_format: Annotated[Any, _as_argument(values.time_format)] = None
    timezone: Annotated[Any, _as_argument(values.timezone)] = None
    keep: Annotated[Any, _as_argument(values.duration)] = None
    min_duration: Annotated[Any, _as_argument(values.duration)] = None
    check_certificate: StrictBool | None = None
    sensitivity: Literal["low", "normal", "high"] | None = None
    ignore: Annotated[
        list[list[float]], BeforeValidator(_as_areas), AfterValidator(_checked_areas)
    ] = []
    notify: _Texts = []
    webhook: _Texts = []
    notify_pictures: StrictBool = False
    detector: _Path | None = None
    allow_pickle: StrictBool = False
    model: Annotated[_Text, AfterValidator(_beside_file_if_there)] | None = None
    classes: list[str] | None = None
    task: str | None = None
    model_output: str | None = None
    size: Annotated[list[int], BeforeValidator(_as_list)] | None = None
    mean: _Numbers | None = None
    std: _Numbers | None = None
    backend: Literal["tensorflow", "pytorch"] | None = None
    device: str | None = None


class FeedKeys(_SharedKeys):
    """The keys of a table [feeds.NAME]."""

    source: _Text


class FileKeys(_SharedKeys):
    """The keys at the top of the file."""

    state: _Path | None = None
    once: StrictBool = False
    metrics: Annotated[Any, _as_argument(values.host_and_port)] = None
    html: Annotated[_Path, AfterValidator(_output_file)] | None = None
    no_images: StrictBool = False
    ray: StrictBool = False
    feeds: dict[str, FeedKeys] = {}

"""The runtime's settings."""

from typing import Optional

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt


class RuntimeSettings(BaseModel):
    """The `parameters.extra` of model-settings.json. docs/serving.md explains each."""

    model_config = ConfigDict(extra="forbid")

    batch_size: PositiveInt = 100
    max_wait: Optional[PositiveFloat] = None  # noqa: UP045
    incidents: bool = False
    max_images: PositiveInt = 1000
    max_values: PositiveInt = 50_000_000
    allow_reset: bool = False
    allow_accept: bool = False
    accept_size: PositiveInt = 200
    state_dir: str = ""
    state_save_freq: PositiveInt = 1
    allow_pickle: bool = False

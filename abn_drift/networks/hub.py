"""Image classifiers that `transformers` loads by name, with their own preprocessing."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Any

from ..state import State
from .processor import HubProcessor


@dataclass
class Named:
    """A model and its image processor. Its state holds both, so a load needs no hub."""

    model: Any
    processor: Any

    @classmethod
    def fetch(cls, name: str | os.PathLike[str]) -> Named:
        from transformers import AutoImageProcessor, AutoModelForImageClassification

        try:
            model, report = AutoModelForImageClassification.from_pretrained(
                name, trust_remote_code=False, output_loading_info=True
            )
            processor = AutoImageProcessor.from_pretrained(
                name, trust_remote_code=False, use_fast=False
            )
        except (OSError, ValueError) as error:
            raise ValueError(
                "Expected the hub name or folder of a transformers image classifier with its image "
                f"processor, got {str(name)!r}: {str(error).splitlines()[0]}"
            ) from error
        if report["missing_keys"]:
            raise ValueError(
                f"Expected a trained classifier, but {str(name)!r} has no weights for "
                f"{report['missing_keys'][0]}. Name a model with a classification head."
            )
        return cls(model, processor)

    def hub_processor(self) -> HubProcessor:
        return HubProcessor(self.processor, getattr(self.model.config, "num_channels", 3))

    def state(self) -> State:
        config = json.loads(self.model.config.to_json_string(use_diff=False))
        config.pop("_name_or_path", None)
        return {
            "config": config,
            "processor": json.loads(self.processor.to_json_string()),
            "weights": {k: v.cpu().numpy() for k, v in self.model.state_dict().items()},
        }

    @classmethod
    def restore(cls, state: State) -> Named:
        import torch
        import transformers

        config = transformers.AutoConfig.for_model(**state["config"])
        model = transformers.AutoModelForImageClassification.from_config(
            config, trust_remote_code=False
        )
        model.load_state_dict({k: torch.tensor(v) for k, v in state["weights"].items()})
        processor = getattr(transformers, state["processor"]["image_processor_type"])
        return cls(model, processor.from_dict(state["processor"]))

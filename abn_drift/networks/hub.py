"""Vision models that `transformers` loads by name, `timm`'s too, with their own preprocessing."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Any

from ..state import State
from .heads import EMBEDDING
from .processor import HubProcessor, TimmProcessor

# A part of an architecture's name, and the class that loads it. The outputs then tell the task.
_LOADERS = {
    "ForImageClassification": "AutoModelForImageClassification",
    "ForObjectDetection": "AutoModelForObjectDetection",
    "ForSemanticSegmentation": "AutoModelForSemanticSegmentation",
    "ForUniversalSegmentation": "AutoModelForUniversalSegmentation",
    "ForInstanceSegmentation": "AutoModelForUniversalSegmentation",
    "ForSegmentation": "AutoModelForImageSegmentation",
    "ForDepthEstimation": "AutoModelForDepthEstimation",
}
# The class that loads a model without its head.
_BACKBONE_LOADER = "AutoModel"


@dataclass
class HubModel:
    """A `transformers` model with its image processor.

    Its state holds both, so loading it needs no hub. No code from a hub is ever run.

    Attributes
    ----------
    model : transformers.PreTrainedModel
    processor : transformers.BaseImageProcessor
    loader : str
        The name of the class in `transformers` that builds the model from its config.
    """

    model: Any
    processor: Any
    loader: str

    @classmethod
    def fetch(cls, name: str | os.PathLike[str], task: str | None) -> HubModel:
        """Load a model by its hub name or folder. For the task "embedding", its head is left off."""
        import transformers

        no_remote_code = {"trust_remote_code": False}
        try:
            config = transformers.AutoConfig.from_pretrained(name, **no_remote_code)
            loader = _loader(config, task)
            if loader == _BACKBONE_LOADER:
                # Of a model for images and text, only the part for images is loaded.
                config = getattr(config, "vision_config", config)
            model, report = getattr(transformers, loader).from_pretrained(
                name, config=_self_contained(config), output_loading_info=True, **no_remote_code
            )
            processor = transformers.AutoImageProcessor.from_pretrained(
                name, use_fast=False, **no_remote_code
            )
        except ImportError as error:
            raise ImportError(
                f"{str(name)!r} needs another package. For timm, install abn-drift with the extra "
                f"[timm]. {str(error).strip().splitlines()[0]}"
            ) from error
        except (OSError, ValueError) as error:
            raise ValueError(
                "Expected the hub name or folder of a vision model with its image processor, such as "
                "'microsoft/resnet-50' or 'timm/resnet18.a1_in1k', or a file that ends in .onnx; got "
                f"{str(name)!r}: {str(error).splitlines()[0]}"
            ) from error
        missing = _drop_untrained_pooler(model, report["missing_keys"])
        if missing:
            raise ValueError(
                f"Expected a trained model, but {str(name)!r} has no weights for {missing[0]}. Name a "
                "model with a trained head, or pass task='embedding'."
            )
        return cls(model, processor, loader)

    def hub_processor(self) -> HubProcessor:
        """Return the model's preprocessing, in the form that the reading of images takes."""
        if hasattr(self.processor, "data_config"):
            return TimmProcessor(self.processor, self.processor.data_config["input_size"][0])
        return HubProcessor(self.processor, getattr(self.model.config, "num_channels", 3))

    def state(self) -> State:
        """Return the model's config and weights and the processor's settings, as plain data."""
        config = json.loads(self.model.config.to_json_string(use_diff=False))
        config.pop("_name_or_path", None)
        return {
            "loader": self.loader,
            "config": config,
            "processor": json.loads(self.processor.to_json_string()),
            "weights": {
                name: tensor.cpu().numpy() for name, tensor in self.model.state_dict().items()
            },
        }

    @classmethod
    def restore(cls, state: State) -> HubModel:
        """Rebuild a model from what `state` returned."""
        import torch
        import transformers

        config_class = transformers.CONFIG_MAPPING[state["config"]["model_type"]]
        config = _self_contained(config_class.from_dict(dict(state["config"])))
        # The name comes from a save, so only a known class may be called.
        known = (_BACKBONE_LOADER, *_LOADERS.values())
        loaders = {name: getattr(transformers, name) for name in known}
        model = loaders[state["loader"]].from_config(config, trust_remote_code=False)

        weights = {name: torch.tensor(array) for name, array in state["weights"].items()}
        _drop_untrained_pooler(model, [name for name in model.state_dict() if name not in weights])
        model.load_state_dict(weights)

        settings = state["processor"]
        if "data_config" in settings:  # timm's processor takes its settings under another name.
            settings = {**settings, "pretrained_cfg": settings["data_config"]}
        processor_class = getattr(transformers, settings["image_processor_type"])
        return cls(model, processor_class.from_dict(settings), state["loader"])


def _loader(config: Any, task: str | None) -> str:
    """Name the class that loads this config's model. One that names no architecture is a classifier."""
    architecture = config.architectures[0] if config.architectures else "ForImageClassification"
    is_backbone = not config.num_labels or architecture.endswith("Model")
    if is_backbone or task == EMBEDDING:
        return _BACKBONE_LOADER
    for kind, loader in _LOADERS.items():
        if kind in architecture:
            return loader
    raise ValueError(f"its {architecture} has no task that is known. Pass task='embedding'.")


def _self_contained(config: Any) -> Any:
    """Change a config so that its model fetches nothing more and sees whole images, and return it."""
    if getattr(config, "use_pretrained_backbone", None):
        config.use_pretrained_backbone = False  # A detector's own weights include its backbone's.
    if getattr(config, "mask_ratio", None):
        config.mask_ratio = 0.0  # MAE would hide random patches.
    if getattr(config, "model_args", None):
        config.model_args.pop("num_classes", None)  # `transformers` passes its own to timm.
    return config


def _drop_untrained_pooler(model: Any, missing: list[str]) -> list[str]:
    """Remove the model's pooler if its weights are `missing`, and return the other missing names.

    A ViT is often trained without its pooler, which would then have random weights.
    """
    prefix = f"{model.base_model_prefix}."
    others = [name for name in missing if not name.removeprefix(prefix).startswith("pooler.")]
    if len(others) < len(missing):
        model.pooler = None
    return others

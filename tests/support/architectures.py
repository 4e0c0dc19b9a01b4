"""Tiny random models of the image architectures in transformers and timm."""

import copy

import torch
import transformers
from transformers.models.auto import modeling_auto

HEADS = {
    "classification": modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES,
    "detection": modeling_auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES,
    "segmentation": {
        **modeling_auto.MODEL_FOR_UNIVERSAL_SEGMENTATION_MAPPING_NAMES,
        **modeling_auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING_NAMES,
    },
    "regression": modeling_auto.MODEL_FOR_DEPTH_ESTIMATION_MAPPING_NAMES,
    "embedding": modeling_auto.MODEL_FOR_IMAGE_MAPPING_NAMES,
}

# These need other input than a batch of pixels, or a package that does not install on a CPU.
LEFT_OUT = {
    *("imagegpt", "siglip2", "mllama", "oneformer", "shieldgemma2"),  # Tokens, tiles or text.
    *("timesformer", "videomae", "vivit"),  # Video.
    *("nat", "dinat"),  # natten.
    *("timm_wrapper", "timm_backbone"),  # They stand for TIMM.
    *("cohere2_vision", "llama4"),  # Language models.
    "vit_hybrid",  # transformers itself fails to build it.
}
TIMM = [
    *("resnet10t", "efficientnet_lite0", "mobilenetv3_small_050", "convnext_atto", "regnety_002"),
    *("densenet121", "vit_tiny_patch16_224", "deit_tiny_distilled_patch16_224", "levit_128s"),
    *("swin_tiny_patch4_window7_224", "maxvit_pico_rw_256", "mobilevit_xxs", "mixer_s32_224"),
    *("xcit_nano_12_p16_224", "eva02_tiny_patch14_224"),
]


def of_transformers():
    """List (task, kind) for each head of each architecture. One with no head is a backbone."""
    pairs = [(task, kind) for task, kinds in HEADS.items() if task != "embedding" for kind in kinds]
    with_head = {kind for _, kind in pairs}
    pairs += [("embedding", kind) for kind in HEADS["embedding"] if kind not in with_head]
    return [(task, kind) for task, kind in pairs if kind not in LEFT_OUT]


_BACKBONE = {
    "num_hidden_layers": 4,
    "hidden_size": 48,
    "out_indices": [1, 2, 3, 4],
    "image_size": 112,
}
_DEPTH = {"backbone_config": {"model_type": "dinov2", "reshape_hidden_states": False, **_BACKBONE}}
# What the defaults lack, or what cannot shrink by the general rule.
SETTINGS = {
    "cvt": {"depth": [1, 2, 3]},
    "efficientnet": {
        "image_size": 128,
        "width_coefficient": 0.5,
        "hidden_dim": 640,
        "depth_coefficient": 1,
    },
    "efficientformer": {"hidden_size": 448},
    "perceiver": {
        "d_model": 322,
        "qk_channels": 64,
        "v_channels": 64,
        "d_latents": 64,
        "num_latents": 30,
    },
    "textnet": {"image_size": [128, 128]},
    "deta": {"two_stage_num_proposals": 20, "num_queries": 20},
    "yolos": {"image_size": [128, 128]},
    "eomt": {"image_size": 128, "num_blocks": 1},
    "mlcd": {"image_size": 112},
    "swin2sr": {"image_size": 32, "depths": [1], "num_heads": [6]},
    "beit": _BACKBONE,
    "data2vec-vision": {**_BACKBONE, "out_indices": [0, 1, 2, 3]},
    "dpt": {**_BACKBONE, "backbone_out_indices": [0, 1, 2, 3], "image_size": 96},
    "depth_anything": {**_DEPTH, "reassemble_hidden_size": 48},
    "prompt_depth_anything": {**_DEPTH, "reassemble_hidden_size": 48},
    "zoedepth": _DEPTH,
    "depth_pro": {
        **dict.fromkeys(
            ("image_model_config", "patch_model_config", "fov_model_config"),
            {"model_type": "dinov2", "hidden_size": 48, "image_size": 64, "patch_size": 16},
        ),
        "patch_size": 64,
        "intermediate_hook_ids": [1, 0],
        "fusion_hidden_size": 16,
        "scaled_images_feature_dims": [32, 32, 32],
        "intermediate_feature_dims": [16, 16],
    },
}
# The input's side, where the config names none that works.
SIDES = {
    "perceiver": 224,
    "deta": 256,
    "depth_pro": 256,
    **dict.fromkeys(("depth_anything", "prompt_depth_anything", "zoedepth"), 112),
}
_LAYER_COUNTS = (
    "num_hidden_layers",
    "encoder_layers",
    "decoder_layers",
    "num_self_attends_per_block",
)


def _shrunk(config, given):
    """Make a config shallow, but leave the `given` settings as they are."""
    for name, value in list(vars(config).items()):
        if isinstance(value, transformers.PretrainedConfig):
            _shrunk(value, given.get(name, ()))
        elif name in given:
            continue
        elif name == "depths" and config.model_type != "efficientformer":
            most = 2 if "swin" in config.model_type else 1  # Its second block shifts the windows.
            config.depths = [min(depth, most) for depth in value]
        elif name in _LAYER_COUNTS and value:
            setattr(config, name, min(value, 2))
        elif name == "use_pretrained_backbone":
            config.use_pretrained_backbone = False
    return config


def tiny(task, kind):
    """Return a model with random weights, and the side of its input."""
    given = copy.deepcopy(SETTINGS.get(kind, {}))
    config = _shrunk(transformers.AutoConfig.for_model(kind, **copy.deepcopy(given)), given)
    name = HEADS[task][kind]
    model = getattr(transformers, name if isinstance(name, str) else name[-1])(config)
    side = getattr(getattr(config, "vision_config", config), "image_size", None) or 160
    return model, SIDES.get(kind, side if isinstance(side, int) else side[0])


def calibrated(model, x):
    """Set the batch norms from the images `x`. At random weights, activations die out otherwise."""
    kinds = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d)
    norms = [module for module in model.eval().modules() if isinstance(module, kinds)]
    for norm in norms:
        torch.nn.init.ones_(norm.weight)
        norm.momentum = 1.0
        norm.eps = 1e-8
        norm.train()
    if norms:
        with torch.no_grad():
            model(torch.tensor(x).permute(0, 3, 1, 2))
    return model.eval()

"""A pretrained ViT, ResNet or MobileNetV2 as an ONNX graph from pixels to features. This imports torch."""

import json
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, MobileNetV2Config, MobileNetV2Model

from ..errors import UnavailableError
from . import onnx_models
from .pretrained import Pretrained


class Features(torch.nn.Module):
    """From photos x side x side x 3 bytes to their features, and then `grid` squared numbers of attention."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(
        self, network: torch.nn.Module, scaling: dict[str, Any], side: int = 224, grid: int = 0
    ) -> None:
        super().__init__()
        self.network, self.side, self.grid = network.float(), side, grid
        self.register_buffer("mean", 255 * torch.tensor(scaling.get("image_mean", [0.5] * 3)))
        self.register_buffer("deviation", 255 * torch.tensor(scaling.get("image_std", [0.5] * 3)))

    def export(self) -> tuple[bytes, int, int]:
        """The graph, the side of its photos, and the side of the attention map that ends its output."""
        example = torch.zeros(1, self.side, self.side, 3, dtype=torch.uint8)
        return onnx_models.quantize(onnx_models.export(self, example, free_axes=())), self.side, self.grid

    def pixels(self, photos: torch.Tensor) -> torch.Tensor:
        return ((photos.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)


class _VitFeatures(Features):
    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        output = self.network(self.pixels(photos), output_hidden_states=True, output_attentions=True)
        last, middle = output.last_hidden_state, output.hidden_states[len(output.attentions) * 2 // 3]
        # Attention rollout (Abnar and Zuidema, 2020): how much of each patch reaches the class token.
        reach = output.attentions[-1].mean(1)[:, :1]
        for attention in reversed(output.attentions[:-1]):
            reach = (reach + reach @ attention.mean(1)) / 2
        # The patches, and the earlier ones above all, keep details of shape that the class token has dropped.
        return torch.cat([last[:, 0], last[:, 1:].mean(1), middle[:, 1:].mean(1), reach[:, 0, 1:]], dim=1)


class _ResNetFeatures(Features):
    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        stages = self.network(self.pixels(photos), output_hidden_states=True).hidden_states
        return torch.cat([stage.mean((2, 3)) for stage in stages[-2:]], dim=1)


class _MobileNetFeatures(Features):
    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        output = self.network(self.pixels(photos), output_hidden_states=True)
        # The last layer names things. The earlier ones keep colour, texture and sharpness.
        earlier = [output.hidden_states[block].mean((2, 3)) for block in (1, 4, 11)]
        return torch.cat([output.last_hidden_state.mean((2, 3)), *earlier], dim=1)


def load_vision(weights: Pretrained) -> Features:
    if (timm := weights.config()).get("architecture") == "mobilenetv2_100":
        scaling = {f"image_{name}": timm["pretrained_cfg"][name] for name in ("mean", "std")}
        return _MobileNetFeatures(_from_timm(weights), scaling)
    config = weights.load(AutoConfig)
    described = weights.folder / "preprocessor_config.json"
    scaling = json.loads(described.read_text()) if described.exists() else {}
    if config.model_type == "vit":
        network, side = weights.load(AutoModel, attn_implementation="eager"), config.image_size
        return _VitFeatures(network, scaling, side, side // config.patch_size)
    if config.model_type == "resnet":
        return _ResNetFeatures(weights.load(AutoModel), scaling)
    if config.model_type == "mobilenet_v2":
        return _MobileNetFeatures(weights.load(AutoModel), scaling, config.image_size)
    raise UnavailableError(
        f"{weights.name!r} is a {config.model_type} model. Choose a ViT or a ResNet, or a MobileNetV2."
    )


def _from_timm(weights: Pretrained) -> torch.nn.Module:
    """timm needs torchvision, so its weights are renamed for the same network in transformers."""
    stored = load_file(weights.folder / "model.safetensors")
    blocks = sorted({name[:10] for name in stored if name.startswith("blocks.")})
    # For each of transformers' layers, timm's convolution and its normalisation.
    layers = {
        "conv_stem.first_conv": ("conv_stem", "bn1"),
        "conv_stem.conv_3x3": ("blocks.0.0.conv_dw", "blocks.0.0.bn1"),
        "conv_stem.reduce_1x1": ("blocks.0.0.conv_pw", "blocks.0.0.bn2"),
        "conv_1x1": ("conv_head", "bn2"),
    }
    for number, block in enumerate(blocks[1:]):
        layers[f"layer.{number}.expand_1x1"] = (f"{block}.conv_pw", f"{block}.bn1")
        layers[f"layer.{number}.conv_3x3"] = (f"{block}.conv_dw", f"{block}.bn2")
        layers[f"layer.{number}.reduce_1x1"] = (f"{block}.conv_pwl", f"{block}.bn3")
    network: torch.nn.Module = MobileNetV2Model(MobileNetV2Config(tf_padding=False, layer_norm_eps=1e-5))
    renamed = {}
    for name in network.state_dict():
        layer, part, tensor = name.rsplit(".", 2)
        renamed[name] = stored[f"{layers[layer][part == 'normalization']}.{tensor}"]
    network.load_state_dict(renamed)
    return network.eval()

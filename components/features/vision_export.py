"""A pretrained ViT or ResNet as an ONNX graph from pixels to features. This imports torch."""

import json

import torch
from transformers import AutoConfig, AutoModel

from ..errors import UnavailableError
from . import onnx_models
from .pretrained import Pretrained


class _Features(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, mean: list[float], deviation: list[float]) -> None:
        super().__init__()
        self.network = network
        self.mean, self.deviation = 255 * torch.tensor(mean), 255 * torch.tensor(deviation)

    def pixels(self, photos: torch.Tensor) -> torch.Tensor:
        return ((photos.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)


class _VitFeatures(_Features):
    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        output = self.network(self.pixels(photos), output_hidden_states=True, output_attentions=True)
        last, middle = output.last_hidden_state, output.hidden_states[len(output.attentions) * 2 // 3]
        # Attention rollout (Abnar and Zuidema, 2020): how much of each patch reaches the class token.
        reach = output.attentions[-1].mean(1)[:, :1]
        for attention in reversed(output.attentions[:-1]):
            reach = (reach + reach @ attention.mean(1)) / 2
        # The patches, and the earlier ones above all, keep details of shape that the class token has dropped.
        return torch.cat([last[:, 0], last[:, 1:].mean(1), middle[:, 1:].mean(1), reach[:, 0, 1:]], dim=1)


class _ResNetFeatures(_Features):
    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        stages = self.network(self.pixels(photos), output_hidden_states=True).hidden_states
        return torch.cat([stage.mean((2, 3)) for stage in stages[-2:]], dim=1)


def export_vision(weights: Pretrained) -> tuple[bytes, int, int]:
    """The graph, the side of its photos, and the side of the attention map that ends its output."""
    config = weights.load(AutoConfig)
    described = weights.folder / "preprocessor_config.json"
    scaling = json.loads(described.read_text()) if described.exists() else {}
    mean, deviation = scaling.get("image_mean", [0.5] * 3), scaling.get("image_std", [0.5] * 3)
    network: _Features
    if config.model_type == "vit":
        side, grid = config.image_size, config.image_size // config.patch_size
        network = _VitFeatures(weights.load(AutoModel, attn_implementation="eager"), mean, deviation)
    elif config.model_type == "resnet":
        side, grid = 224, 0
        network = _ResNetFeatures(weights.load(AutoModel), mean, deviation)
    else:
        raise UnavailableError(f"{weights.name!r} is a {config.model_type} model. Choose a ViT or a ResNet.")
    graph = onnx_models.export(
        network.float(), torch.zeros(1, side, side, 3, dtype=torch.uint8), free_axes=()
    )
    return onnx_models.quantize(graph), side, grid

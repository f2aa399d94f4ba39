"""Tiny networks with random weights, which stand in for pretrained ones without a network."""


def save_tiny_vit(folder):
    import torch
    from transformers import ViTConfig, ViTModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    ViTModel(ViTConfig(image_size=32, patch_size=8, **sizes)).save_pretrained(folder)
    return str(folder)


def save_tiny_resnet(folder):
    import torch
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(0)
    ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[8, 16], depths=[1, 1])).save_pretrained(folder)
    return str(folder)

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


def save_tiny_mobilenet(folder):
    import torch
    from transformers import MobileNetV2Config, MobileNetV2Model

    torch.manual_seed(0)
    network = MobileNetV2Model(
        MobileNetV2Config(image_size=32, depth_multiplier=0.25, finegrained_output=False)
    )
    # Without statistics of its own, a random network's signal dies away.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    network.train()(torch.rand(16, 3, 1, 1) * 2 - 1 + 0.3 * torch.randn(16, 3, 32, 32))
    network.save_pretrained(folder)
    return str(folder)

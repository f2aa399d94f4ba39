"""What the machine can do for training."""

from ..families.base import Context


def uses_gpu(accelerator: str) -> bool:
    import torch

    if accelerator == "auto":
        return torch.cuda.is_available() or torch.backends.mps.is_available()
    return accelerator != "cpu"


def has_bf16(accelerator: str) -> bool:
    import torch

    if uses_gpu(accelerator):
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return any(present for name, present in torch.cpu.get_capabilities().items() if "bf16" in name)


def training_flops(context: Context) -> float:
    """Roughly the operations a second that training reaches, for choosing the size of a network."""
    import torch

    if uses_gpu(context.accelerator):
        return 1e13 * context.devices
    return torch.get_num_threads() * (2e11 if has_bf16("cpu") else 7e10)

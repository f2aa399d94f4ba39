"""What follows the backbone: the pretrained SVTR made trainable, the CRNN baseline, and the guide."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx.helper import get_attribute_value, make_graph, make_model, make_node
from onnx.numpy_helper import from_array, to_array
from torch import Tensor
from torch.nn import functional

from ...errors import UnavailableError
from ...features.onnx_models import export


def _slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor, steps: Tensor | None = None) -> Tensor:
    index = [slice(None)] * x.ndim
    for at, axis in enumerate(axes):
        index[axis] = slice(int(starts[at]), int(ends[at]), None if steps is None else int(steps[at]))
    return x[tuple(index)]


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
    padding = given.get("pads", [0, 0])[:2]
    return functional.conv2d(x, weight, bias, given.get("strides", 1), padding, groups=given.get("group", 1))


OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Pow": operator.pow,
    "MatMul": operator.matmul,
    "Sqrt": torch.sqrt,
    "Sigmoid": torch.sigmoid,
    "Conv": _convolve,
    "Slice": _slice,
    "Identity": lambda x: x,
    "Shape": lambda x: torch.tensor(x.shape),
    "Reshape": lambda x, shape: x.reshape([size or x.shape[at] for at, size in enumerate(shape.tolist())]),
    "Concat": lambda *parts, axis: torch.cat([part.to(parts[0].device) for part in parts], axis),
    "Squeeze": lambda x, axes: x.squeeze(axes),
    "Unsqueeze": lambda x, axes: x.unsqueeze(*axes),
    "Transpose": lambda x, perm: x.permute(perm),
    "Softmax": lambda x, axis: x.softmax(axis),
    "ReduceMean": lambda x, axes, keepdims=1: x.mean(axes, keepdim=bool(keepdims)),
    "BatchNormalization": lambda x, weight, bias, mean, variance, epsilon=1e-5, momentum=0: (
        functional.batch_norm(x, mean.detach(), variance.detach(), weight, bias, eps=epsilon)
    ),
}
"""ONNX's operations, as far as PP-OCR's heads use them."""


class PretrainedHead:
    """A head's graph, parted into its SVTR and its last layer, which has a column for each character."""

    def __init__(self, graph: bytes) -> None:
        self.model = onnx.load_from_string(graph)
        self.constants = {tensor.name: to_array(tensor) for tensor in self.model.graph.initializer}
        nodes = list(self.model.graph.node)
        last = max(at for at, node in enumerate(nodes) if node.op_type == "MatMul")
        self.nodes, self.hidden = nodes[:last], nodes[last].input[0]
        self.weight = self.constants[nodes[last].input[1]]
        self.bias = next(self.constants[node.input[1]] for node in nodes[last:] if node.op_type == "Add")
        if unknown := {node.op_type for node in self.nodes} - set(OPERATIONS):
            raise UnavailableError(f"These weights cannot be trained: they use {', '.join(sorted(unknown))}.")

    def layer(self, columns: NDArray[np.int64]) -> torch.nn.Linear:
        """The last layer, for some of the characters."""
        return _linear(self.weight[:, columns], self.bias[columns])


def _linear(weight: NDArray[np.float32], bias: NDArray[np.float32]) -> torch.nn.Linear:
    layer = torch.nn.Linear(*weight.shape)
    layer.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
    return layer


class Svtr(torch.nn.Module):
    """Runs the pretrained graph in torch, with its weights as parameters, and writes them back afterwards."""

    def __init__(self, head: PretrainedHead) -> None:
        super().__init__()
        self.width = head.weight.shape[0]
        used = {
            name: head.constants[name] for node in head.nodes for name in node.input if name in head.constants
        }
        self._names = [name for name, array in used.items() if array.dtype == np.float32 and array.size > 1]
        self._fixed = {name: array for name, array in used.items() if name not in self._names}
        self.weights = torch.nn.ParameterList(torch.tensor(used[name]) for name in self._names)
        self._steps = [
            (
                node.op_type,
                [*node.input],
                node.output[0],
                {one.name: get_attribute_value(one) for one in node.attribute},
            )
            for node in head.nodes
        ]
        self._ends = head.model.graph.input[0].name, head.hidden

    def forward(self, features: Tensor) -> Tensor:
        known = {name: _constant(array) for name, array in self._fixed.items()}
        known |= dict(zip(self._names, self.weights, strict=True)) | {self._ends[0]: features}
        for operation, inputs, output, attributes in self._steps:
            known[output] = OPERATIONS[operation](*(known[name] for name in inputs), **attributes)
        return known[self._ends[1]]

    def graph(self, head: PretrainedHead, weight: NDArray[np.float32], bias: NDArray[np.float32]) -> bytes:
        arrays = {
            name: tensor.detach().numpy() for name, tensor in zip(self._names, self.weights, strict=True)
        }
        arrays |= self._fixed | {"last.weight": weight, "last.bias": bias}
        nodes = [
            *head.nodes,
            make_node("MatMul", [head.hidden, "last.weight"], ["products"]),
            make_node("Add", ["products", "last.bias"], ["logits"]),
            make_node("Softmax", ["logits"], ["probabilities"], axis=2),
        ]
        out = onnx.helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, None)
        constants = [from_array(array, name) for name, array in arrays.items()]
        graph = make_graph(nodes, "head", head.model.graph.input, [out], constants)
        model = make_model(graph, opset_imports=head.model.opset_import, ir_version=head.model.ir_version)
        return bytes(model.SerializeToString())


def _constant(array: NDArray[Any]) -> Tensor:
    """A lone number has no dimensions, and so goes with a tensor on any device."""
    return torch.tensor(array.item() if array.dtype == np.float32 else array)


class Crnn(torch.nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.norm = torch.nn.LayerNorm(channels)
        self.lstm = torch.nn.LSTM(channels, width // 2, 2, batch_first=True, bidirectional=True)

    def forward(self, features: Tensor) -> Tensor:
        hidden: Tensor = self.lstm(self.norm(features[:, :, 0].transpose(1, 2)))[0]
        return hidden

    def graph(self, head: PretrainedHead, weight: NDArray[np.float32], bias: NDArray[np.float32]) -> bytes:
        network = torch.nn.Sequential(self, _linear(weight, bias), torch.nn.Softmax(dim=2))
        return export(network, torch.zeros(1, self.lstm.input_size, 1, 8), free_axes=[3])


class Guide(torch.nn.Module):
    """Spells a line by attending to its frames. It exists only in training."""

    LONGEST = 128

    def __init__(self, width: int, letters: int) -> None:
        super().__init__()
        self.letters, self.positions = (
            torch.nn.Embedding(letters, width),
            torch.nn.Embedding(self.LONGEST, width),
        )
        self.frames = torch.nn.Linear(2, width)
        self.layer = torch.nn.TransformerDecoderLayer(width, 4, 2 * width, dropout=0, batch_first=True)
        self.out = torch.nn.Linear(width, letters)

    def forward(self, hidden: Tensor, spelled: Tensor) -> Tensor:
        """Logits for each letter, given those before it."""
        length, frames = spelled.shape[1], torch.arange(hidden.shape[1], device=hidden.device)
        before = self.letters(functional.pad(spelled, (1, 0))[:, :-1]) + self.positions.weight[:length]
        places = self.frames(torch.stack([frames / len(frames), frames / 40], dim=1))
        mask = torch.nn.Transformer.generate_square_subsequent_mask(length, device=hidden.device)
        logits: Tensor = self.out(self.layer(before, hidden + places, mask, tgt_is_causal=True))
        return logits

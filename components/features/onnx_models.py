"""Networks as ONNX graphs: export, int8, and running them without torch."""

import io
import os
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .blocks import map_threads
from .pretrained import require

if TYPE_CHECKING:
    import torch

Row = TypeVar("Row")


def export(network: "torch.nn.Module", example: "torch.Tensor", free_axes: Sequence[int] = (0,)) -> bytes:
    """Trace a network that maps one tensor to one tensor. The `free_axes` of its input may have any size."""
    import torch

    graph: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Tracing takes a second or two. The newer exporter would take much of a small budget.
        torch.onnx.export(
            network.eval(),
            (example,),
            graph,
            input_names=["input"],
            dynamic_axes={"input": {axis: f"axis_{axis}" for axis in free_axes}},
            opset_version=20,
            dynamo=False,
        )
    return bytes(graph.getvalue())


def quantize(graph: bytes) -> bytes:
    """The graph with its products by constant matrices in int8.

    ONNX Runtime's own quantiser scales activations by the largest in the batch, which makes a row's answer
    depend on its neighbours. Here each token has its own scale, which also loses less.
    """
    import onnx
    from onnx.helper import make_node, make_opsetid
    from onnx.numpy_helper import from_array, to_array

    model = onnx.load_from_string(graph)
    constants = {tensor.name: tensor for tensor in model.graph.initializer if len(tensor.dims) == 2}
    added: dict[str, Any] = {"step": np.float32(1 / 127), "zero": np.uint8(128), "last_axis": np.array([-1])}
    nodes, scaled = [], set()
    for node in model.graph.node:
        if node.op_type != "MatMul" or node.input[1] not in constants:
            nodes.append(node)
            continue
        (x, w), y = node.input, node.output[0]
        if x not in scaled:
            scaled.add(x)
            nodes += [
                make_node("Abs", [x], [f"{x}.abs"]),
                make_node("ReduceMax", [f"{x}.abs", "last_axis"], [f"{x}.largest"]),
                make_node("Div", [x, f"{x}.largest"], [f"{x}.unit"]),
                make_node("QuantizeLinear", [f"{x}.unit", "step", "zero"], [f"{x}.int8"]),
            ]
        matrix = to_array(constants[w])
        # Seven bits, because processors without VNNI overflow on eight and would answer differently.
        added[f"{w}.step"] = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / 63
        added[f"{w}.int8"] = np.round(matrix / added[f"{w}.step"]).astype(np.int8)
        factors = [f"{x}.int8", f"{w}.int8", "step", f"{w}.step", "zero"]
        nodes += [
            make_node("MatMulIntegerToFloat", factors, [f"{y}.unit"], domain="com.microsoft"),
            make_node("Mul", [f"{y}.unit", f"{x}.largest"], [y]),
        ]
    used = {name for node in nodes for name in node.input}
    tensors = [*model.graph.initializer, *(from_array(np.asarray(added[name]), name) for name in added)]
    tensors = [tensor for tensor in tensors if tensor.name in used]
    small = onnx.helper.make_graph(nodes, "int8", model.graph.input, model.graph.output, tensors)
    operators = [*model.opset_import, make_opsetid("com.microsoft", 1)]
    return bytes(
        onnx.helper.make_model(
            small, opset_imports=operators, ir_version=model.ir_version
        ).SerializeToString()
    )


class Session:
    """Runs a graph on all cores, each with batches of its own, which beats sharing each operation."""

    def __init__(self, graph: bytes, threads: int = 1) -> None:
        require("onnxruntime")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        # On short rows the fused kernel is slower than the two that it replaces.
        self._session = onnxruntime.InferenceSession(
            graph, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )
        self._input = self._session.get_inputs()[0].name

    def run(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(self._session.run(None, {self._input: batch})[0])

    def map(self, prepare: Callable[[Row], NDArray[Any]], rows: Sequence[Row]) -> NDArray[np.float32]:
        """The outputs for one or more rows. `prepare` makes a row's input, without a batch axis."""
        return self.map_batches(lambda row: prepare(row)[None], rows)

    def map_batches(
        self, prepare: Callable[[Row], NDArray[Any]], batches: Sequence[Row]
    ) -> NDArray[np.float32]:
        return np.concatenate(map_threads(lambda batch: self.run(prepare(batch)), batches))

"""Networks as ONNX graphs: export, int8, and running them without torch."""

import io
import logging
import tempfile
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import joblib  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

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
    """The graph with its weight matrices in int8."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    # The quantiser gives advice on the root logger, and would install a handler there if it found none.
    silence = logging.NullHandler()
    logging.root.addHandler(silence)
    logging.root.addFilter(_not_from_quantiser)
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "int8.onnx")
            # Seven bits, because processors without VNNI overflow on eight and would answer differently.
            quantize_dynamic(
                onnx.load_from_string(graph), path, ["MatMul"], per_channel=True, reduce_range=True
            )
            return path.read_bytes()
    finally:
        logging.root.removeHandler(silence)
        logging.root.removeFilter(_not_from_quantiser)


def _not_from_quantiser(record: logging.LogRecord) -> bool:
    return "onnxruntime" not in record.pathname


class Session:
    """Runs a graph on one row at a time, on all cores.

    An int8 graph scales its activations by the largest in the batch, so a row's answer would depend on
    its neighbours. Single rows also need no padding.
    """

    def __init__(self, graph: bytes) -> None:
        require("onnxruntime")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # On short rows the fused kernel is slower than the two that it replaces.
        self._session = onnxruntime.InferenceSession(
            graph, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )

    def map(self, prepare: Callable[[Row], NDArray[Any]], rows: Sequence[Row]) -> NDArray[np.float32]:
        """The outputs for one or more rows. `prepare` makes a row's input, without a batch axis."""

        def run(row: Row) -> Any:
            return self._session.run(None, {"input": prepare(row)[None]})[0]

        if len(rows) == 1:
            return np.asarray(run(rows[0]))
        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            return np.concatenate(list(pool.map(run, rows)))

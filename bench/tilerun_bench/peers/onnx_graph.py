"""Writes ONNX graphs, with the layers that the models share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tilerun_bench.workloads import Tree, models


class Graph:
    """`g.Add(x, y)` adds a node and names its result. NumPy operands become initialisers."""

    _CONTRIBUTED = ("MultiHeadAttention", "GroupQueryAttention", "MatMulNBits")

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.inputs: dict[str, np.ndarray] = {}
        self.in_place: dict[str, str] = {}  # Results that overwrite an input.

    def input(self, value: np.ndarray) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = np.array(value, order="C")
        return name

    def _name(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        name = f"weight{len(self.weights)}"
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(operand), name))
        return name

    def __getattr__(self, op: str) -> Callable[..., Any]:
        def add(*operands: Any, results: int = 1, **attributes: Any) -> Any:
            names = [f"value{len(self.nodes)}_{i}" for i in range(results)]
            domain = "com.microsoft" if op in self._CONTRIBUTED else ""
            inputs = [self._name(x) for x in operands]
            self.nodes.append(helper.make_node(op, inputs, names, domain=domain, **attributes))
            return names[0] if results == 1 else names

        return add

    def save(self, result: str, path: Path) -> None:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        outputs = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
            for name in (result, *self.in_place)
        ]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "model", inputs, outputs, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)

    def dense(self, p: Tree, x: str) -> str:
        return self.Add(self.MatMul(x, p["w"]), p["b"])

    def norm(self, p: Tree, x: str) -> str:
        return self.LayerNormalization(x, p["gain"], p["bias"])

    def attend(self, p: Tree, x: str) -> str:
        heads = self.MultiHeadAttention(
            *(self.dense(p[n], x) for n in "qkv"), num_heads=models.HEADS
        )
        return self.dense(p["o"], heads)

    def feed_forward(self, p: Tree, x: str) -> str:
        return self.dense(p["down"], self.Gelu(self.dense(p["up"], x)))

    def unit(self, p: Tree, x: str, stride: int = 1, depthwise: bool = False) -> str:
        side, _, _, outputs = p["w"].shape
        options = {"strides": [stride] * 2, "pads": [side // 2] * 4}
        y = self.Conv(x, p["w"].transpose(3, 2, 0, 1), group=outputs if depthwise else 1, **options)
        return self.BatchNormalization(y, p["gain"], p["bias"], p["mean"], p["var"])

    def classify(self, p: Tree, x: str) -> str:
        return self.dense(p, self.Flatten(self.GlobalAveragePool(x)))

    def project(self, p: Tree, x: str) -> str:
        if "scale" not in p:
            return self.MatMul(x, p["w"])
        (depth, columns), bits = p["w"].shape, 8 if p["w"].dtype == np.int8 else 4
        block = 64 if bits == 8 else models.GROUP
        codes = p["w"].astype(np.int8).T.copy().view(np.uint8) + np.uint8(1 << bits - 1)
        if bits == 4:
            codes = codes[:, ::2] | codes[:, 1::2] << 4
        scales = np.broadcast_to(p["scale"].T, (columns, depth // block))
        options = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": 4}
        return self.MatMulNBits(x, codes.reshape(columns, depth // block, -1), scales, **options)

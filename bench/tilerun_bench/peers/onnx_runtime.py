"""The models in ONNX Runtime, with its fused attention and its quantised products."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from tilerun_bench.peers import THREADS, Loaded, family_of
from tilerun_bench.peers.onnx_graph import Graph
from tilerun_bench.workloads import Tree, models


def _bert(g: Graph, params: Tree, tokens: np.ndarray) -> str:
    x = g.norm(
        params["norm"], g.Add(g.Gather(params["words"], g.input(tokens)), params["positions"])
    )
    for p in params["blocks"]:
        x = g.norm(p["norm1"], g.Add(x, g.attend(p, x)))
        x = g.norm(p["norm2"], g.Add(x, g.feed_forward(p, x)))
    return x


def _vit(g: Graph, params: Tree, images: np.ndarray) -> str:
    filters = params["patches"].transpose(3, 2, 0, 1)
    x = g.Conv(g.input(images.transpose(0, 3, 1, 2)), filters, strides=[16, 16])
    x = g.Transpose(g.Reshape(x, [1, 768, 196]), perm=[0, 2, 1])
    x = g.Add(g.Concat(params["first"], x, axis=1), params["positions"])
    for p in params["blocks"]:
        x = g.Add(x, g.attend(p, g.norm(p["norm1"], x)))
        x = g.Add(x, g.feed_forward(p, g.norm(p["norm2"], x)))
    return g.dense(params["head"], g.Gather(g.norm(params["norm"], x), 0, axis=1))


def _resnet(g: Graph, params: Tree, images: np.ndarray) -> str:
    x = g.Relu(g.unit(params["stem"], g.input(images.transpose(0, 3, 1, 2)), 2))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for p, stride in zip(params["blocks"], models.RESNET50_STRIDES, strict=True):
        y = g.Relu(g.unit(p["b"], g.Relu(g.unit(p["a"], x)), stride))
        x = g.Relu(g.Add(g.unit(p["c"], y), g.unit(p["skip"], x, stride) if "skip" in p else x))
    return g.classify(params["head"], x)


def _mobilenet(g: Graph, params: Tree, images: np.ndarray) -> str:
    def relu6(x: str) -> str:
        return g.Clip(x, np.float32(0), np.float32(6))

    x, channels = relu6(g.unit(params["stem"], g.input(images.transpose(0, 3, 1, 2)), 2)), 32
    for p, stride in zip(params["blocks"], models.MOBILENET_STRIDES, strict=True):
        y = relu6(g.unit(p["expand"], x)) if "expand" in p else x
        y = g.unit(p["project"], relu6(g.unit(p["depthwise"], y, stride, depthwise=True)))
        x = g.Add(x, y) if stride == 1 and channels == len(p["project"]["gain"]) else y
        channels = len(p["project"]["gain"])
    return g.classify(params["head"], relu6(g.unit(params["last"], x)))


def _llama(g: Graph, params: Tree, cache: Tree, tokens: np.ndarray, start: np.ndarray) -> str:
    total = int(start) + tokens.shape[1]
    lengths = g.input(np.full(len(tokens), total - 1, np.int32)), g.input(np.array(total, np.int32))
    rates = models.ROPE_BASE ** (-np.arange(0, models.HEAD_WIDTH, 2) / models.HEAD_WIDTH)
    turns = [
        f(np.arange(models.SLOTS)[:, None] * rates).astype(np.float32) for f in (np.cos, np.sin)
    ]
    heads = {"num_heads": models.QUERY_HEADS, "kv_num_heads": models.KEY_HEADS, "do_rotary": 1}
    x = g.Cast(g.Gather(params["words"], g.input(tokens)), to=1)
    for p, stored in zip(params["layers"], cache, strict=True):
        h = g.SimplifiedLayerNormalization(x, p["norm1"], epsilon=1e-5)
        past = [g.input(each.transpose(0, 2, 1, 3)) for each in stored]
        qkv = [g.project(p[name], h) for name in "qkv"]
        mixed, *present = g.GroupQueryAttention(*qkv, *past, *lengths, *turns, results=3, **heads)
        g.in_place.update(zip(present, past, strict=True))
        x = g.Add(x, g.project(p["o"], mixed))
        h = g.SimplifiedLayerNormalization(x, p["norm2"], epsilon=1e-5)
        gate = g.project(p["gate"], h)
        gated = g.Mul(g.Mul(gate, g.Sigmoid(gate)), g.project(p["up"], h))
        x = g.Add(x, g.project(p["down"], gated))
    last = g.SimplifiedLayerNormalization(g.Gather(x, -1, axis=1), params["norm"], epsilon=1e-5)
    return g.project(params["head"], last)


def _attention(g: Graph, *qkv: np.ndarray) -> str:
    _, length, heads, _ = qkv[0].shape
    flat = [g.input(x.reshape(1, length, -1)) for x in qkv]
    lengths = g.input(np.array([length - 1], np.int32)), g.input(np.array(length, np.int32))
    options = {"num_heads": heads, "kv_num_heads": heads}
    mixed, *_ = g.GroupQueryAttention(*flat, "", "", *lengths, results=3, **options)
    return g.Reshape(mixed, list(qkv[0].shape))


_BUILDERS: dict[str, Callable[..., str]] = {
    "attention": _attention,
    "bert": _bert,
    "llama": _llama,
    "minilm": _bert,
    "mobilenet": _mobilenet,
    "resnet50": _resnet,
    "vit": _vit,
}


def load(name: str) -> Loaded | None:
    # It has no product with bf16 weights on a CPU.
    if family_of(name) not in _BUILDERS or "bf16" in name:
        return None
    graph = Graph()
    result = _BUILDERS[family_of(name)](graph, *models.WORKLOADS[name][1]()[1])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    with tempfile.TemporaryDirectory() as folder:
        graph.save(result, path := Path(folder, "model.onnx"))
        began = time.perf_counter()
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        seconds = time.perf_counter() - began

    values = {key: onnxruntime.OrtValue.ortvalue_from_numpy(x) for key, x in graph.inputs.items()}
    binding = session.io_binding()
    binding.bind_output(result)
    for key, value in values.items():
        binding.bind_ortvalue_input(key, value)
    for key, source in graph.in_place.items():
        binding.bind_ortvalue_output(key, values[source])

    def run(_kept_alive: object = values) -> np.ndarray:
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()

    return Loaded(run, seconds)

"""The models in PyTorch, in eager mode and with channels last."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as f

from tilerun_bench.peers import THREADS, Loaded, family_of
from tilerun_bench.workloads import Tree, models


def _convert(path: Any, x: np.ndarray) -> Tensor:
    tensor = torch.tensor(x)
    if getattr(path[-1], "key", "") not in ("w", "patches"):
        return tensor.long() if x.dtype == np.int32 else tensor
    if x.ndim == 2:
        return tensor.T.contiguous()
    return tensor.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)


def _dense(p: Tree, x: Tensor) -> Tensor:
    return f.linear(x, p["w"], p["b"])


def _norm(p: Tree, x: Tensor) -> Tensor:
    return f.layer_norm(x, x.shape[-1:], p["gain"], p["bias"])


def _attend(*qkv: Tensor, causal: bool = True) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in qkv)
    return f.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2)


def _self_attend(p: Tree, x: Tensor, heads: int = models.HEADS, causal: bool = False) -> Tensor:
    qkv = (_dense(p[n], x).unflatten(-1, (heads, -1)) for n in "qkv")
    return _dense(p["o"], _attend(*qkv, causal=causal).flatten(2))


def _feed_forward(p: Tree, x: Tensor) -> Tensor:
    return _dense(p["down"], f.gelu(_dense(p["up"], x)))


def _unit(p: Tree, x: Tensor, stride: int = 1) -> Tensor:
    w = p["w"]
    y = f.conv2d(x, w, None, stride, w.shape[-1] // 2, groups=x.shape[1] // w.shape[1])
    return f.batch_norm(y, p.get("mean"), p.get("var"), p["gain"], p["bias"], "mean" not in p)


def _bert(params: Tree, tokens: Tensor) -> Tensor:
    x = _norm(params["norm"], params["words"][tokens] + params["positions"])
    for p in params["blocks"]:
        x = _norm(p["norm1"], x + _self_attend(p, x))
        x = _norm(p["norm2"], x + _feed_forward(p, x))
    return x


def _gpt(params: Tree, _first: Tree, _second: Tree, tokens: Tensor) -> Tensor:
    x = f.embedding(tokens[:, :-1], params["words"]) + params["positions"]
    for p in params["blocks"]:
        x = x + _self_attend(p, _norm(p["norm1"], x), heads=6, causal=True)
        x = x + _feed_forward(p, _norm(p["norm2"], x))
    logits = f.linear(_norm(params["norm"], x), params["words"])
    return f.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def _stem(p: Tree, images: Tensor) -> Tensor:
    return f.max_pool2d(_unit(p, images.permute(0, 3, 1, 2), 2).relu_(), 3, 2, 1)


def _resnet50(params: Tree, images: Tensor) -> Tensor:
    x = _stem(params["stem"], images)
    for p, stride in zip(params["blocks"], models.RESNET50_STRIDES, strict=True):
        y = _unit(p["c"], _unit(p["b"], _unit(p["a"], x).relu_(), stride).relu_())
        x = y.add_(_unit(p["skip"], x, stride) if "skip" in p else x).relu_()
    return _dense(params["head"], x.mean((2, 3)))


def _resnet18(params: Tree, _momentum: Tree, images: Tensor, labels: Tensor) -> Tensor:
    x = _stem(params["stem"], images)
    for p in params["blocks"]:
        y = _unit(p["b"], _unit(p["a"], x, 2 if "skip" in p else 1).relu_())
        x = y.add_(_unit(p["skip"], x, 2) if "skip" in p else x).relu_()
    return f.cross_entropy(_dense(params["head"], x.mean((2, 3))), labels)


def _moe(up: Tensor, down: Tensor, x: Tensor, routing: Tensor) -> Tensor:
    scores, chosen = routing.topk(2)
    order = chosen.flatten().argsort(stable=True)
    groups = x[order // 2].split(chosen.flatten().bincount(minlength=len(up)).tolist())
    y = torch.cat([f.silu(rows @ up[i]) @ down[i] for i, rows in enumerate(groups)])
    return (y[order.argsort()].unflatten(0, (-1, 2)) * scores.softmax(-1)[..., None]).sum(1)


_MODELS: dict[str, Callable[..., Tensor]] = {
    "attention": _attend,
    "bert": _bert,
    "gpt": _gpt,
    "minilm": _bert,
    "moe": _moe,
    "resnet18": _resnet18,
    "resnet50": _resnet50,
}


def load(name: str) -> Loaded | None:
    if (model := _MODELS.get(family_of(name))) is None:
        return None
    torch.set_num_threads(THREADS)
    group, builder = models.WORKLOADS[name]
    args = jax.tree_util.tree_map_with_path(_convert, builder()[1])
    if group != "training":
        return Loaded(torch.inference_mode()(lambda: model(*args)))

    leaves = [x.requires_grad_() for x in jax.tree.leaves(args[0])]
    # The optimiser keeps moments of its own.
    args = [args[0], *(None if isinstance(each, dict) else each for each in args[1:])]
    adam = "adam" in name
    optimiser = torch.optim.Adam(leaves, fused=True) if adam else torch.optim.SGD(leaves, 0.01, 0.9)

    def step() -> Tensor:
        optimiser.zero_grad()
        loss = model(*args)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return Loaded(step)

"""The decoders in llama.cpp, which has the same shapes but weights of its own and an f16 cache."""

import json
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np

from tilerun_bench.peers import THREADS, family_of
from tilerun_bench.workloads import models

_KINDS = {"bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
_TITLES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
_DISTINCT_ROWS = 192  # Each matrix repeats so many, as quantising them all would be slow.


def _write_model(path: Path, kind: gguf.GGMLQuantizationType) -> None:
    rng = np.random.default_rng(0)

    def matrix(inputs: int, outputs: int) -> np.ndarray:
        rows = rng.normal(0, inputs**-0.5, (_DISTINCT_ROWS, inputs)).astype(np.float32)
        return np.tile(gguf.quantize(rows, kind), (outputs // _DISTINCT_ROWS, 1))

    out = gguf.GGUFWriter(path, "llama")
    out.add_block_count(models.LAYERS)
    out.add_context_length(2048)
    out.add_embedding_length(models.WIDTH)
    out.add_feed_forward_length(models.HIDDEN)
    out.add_head_count(models.QUERY_HEADS)
    out.add_head_count_kv(models.KEY_HEADS)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_vocab_size(models.VOCABULARY)
    out.add_tokenizer_model("none")
    gains = np.ones(models.WIDTH, np.float32)
    out.add_tensor("token_embd.weight", matrix(models.WIDTH, models.VOCABULARY), raw_dtype=kind)
    out.add_tensor("output_norm.weight", gains)
    matrices = [matrix(*shape) for shape in models.MATRICES.values()]
    for i in range(models.LAYERS):
        out.add_tensor(f"blk.{i}.attn_norm.weight", gains)
        out.add_tensor(f"blk.{i}.ffn_norm.weight", gains)
        for title, data in zip(_TITLES, matrices, strict=True):
            out.add_tensor(f"blk.{i}.{title}.weight", data, raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def seconds(name: str) -> float | None:
    """The best time of one call. A batch of eight is timed as eight tokens of one request."""
    if family_of(name) != "llama":
        return None
    if "prefill" in name:
        work, calls = "-p 256 -n 0", 1
    elif name.endswith("_b8"):
        work, calls = "-p 8 -n 0 -d 256", 1
    else:
        work, calls = "-p 0 -n 16 -d 256", 16
    kind = next((kind for word, kind in _KINDS.items() if word in name), "F32")
    with tempfile.TemporaryDirectory() as folder:
        _write_model(path := Path(folder, "model.gguf"), gguf.GGMLQuantizationType[kind])
        options = f"-t {THREADS} -ngl 0 -r 3 -o json {work}".split()
        done = subprocess.run(["llama-bench", "-m", path, *options], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"llama-bench failed on {name}:\n{done.stderr}")
    return min(json.loads(done.stdout)[0]["samples_ns"]) / calls / 1e9

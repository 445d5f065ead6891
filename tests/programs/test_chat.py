import functools
import os
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from tokenizers import Tokenizer

import chat

# A background job ignores Ctrl-C, and so would the processes that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Longer than one chunk, and with characters that take several tokens.
QUESTION = "Grüße aus 東京! 🙂 " * 3 + "What is the capital of France?"


@functools.cache
def model():
    folder = chat.find(chat.MODEL)
    return (
        folder,
        chat.load_config(folder),
        Tokenizer.from_file(folder / "tokenizer.json").compile(),
    )


@functools.cache
def answer(platform, kind):
    """The logits that follow the question, and the reply."""
    folder, config, tokenizer = model()
    prompt, tokens = chat.encode(folder, tokenizer, QUESTION, is_chat=True), []
    assert len(prompt) > chat.CHUNK
    with jax.default_device(jax.devices(platform)[0]):
        weights = chat.load_weights(folder, kind)
        logits, _ = chat.read(config, weights, chat.empty_cache(config, len(prompt)), prompt)
        chat.reply(config, weights, prompt, 12, tokens.append)
    assert logits.device == jax.devices(platform)[0]
    return np.asarray(logits), tokenizer.decode(tokens)


@pytest.mark.parametrize("kind", ["bf16", "int8", "int4"])
def test_the_logits_and_the_reply_are_those_of_xla(platform, kind):
    (logits, text), (expected_logits, expected_text) = answer(platform, kind), answer("cpu", kind)
    assert_allclose(logits, expected_logits, atol=1e-3 * np.abs(expected_logits).max())
    assert text == expected_text
    assert "Paris" in text


def start(*args):
    return subprocess.Popen(
        [sys.executable, chat.__file__, "--model", model()[0], *args],
        env=os.environ | {"JAX_PLATFORMS": "tilecpu"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def test_a_text_is_continued():
    out, errors = start("--raw", "--tokens=4", "Monday, Tuesday, Wednesday,").communicate()
    assert out == b" Thursday, Friday,\n"
    assert b"tokens a second" in errors


def test_ctrl_c_stops_the_loop():
    with start("--raw", "--tokens=8000", "1, 2, 3, 4, 5,") as process:
        process.stdout.read(10)
        process.send_signal(signal.SIGINT)
        # The whole reply would take minutes.
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert b"Traceback" not in errors


@pytest.mark.parametrize(
    ("args", "text", "message"),
    [
        (["-"], b"word \xff " * 9000, b"give 1 to 8191"),
        (["--raw", ""], b"", b"the prompt has 0 tokens"),
        (["--tokens=0"], b"", b"--tokens must be at least 1"),
        (["--model", os.path.dirname(__file__)], b"", b"config.json"),
    ],
    ids=["long", "empty", "no tokens", "no model"],
)
def test_a_mistake_is_named(args, text, message):
    process = start(*args)
    _, errors = process.communicate(text)
    assert process.returncode != 0
    assert message in errors and b"Traceback" not in errors

"""Ctrl-C: the first lets runs end, and a second cancels them."""

import signal
import textwrap

MESSAGE = "Tilerun lets the runs in flight end. A second Ctrl-C cancels them.\n"

PRELUDE = """
import os, signal, threading, time
import jax, jax.numpy as jnp, numpy as np
from jax import lax
from jax.experimental import io_callback

def compiled(function):
    return jax.jit(function).lower(1).compile()

def forever(body):
    return compiled(lambda x: lax.while_loop(lambda x: x > 0, body, x))

def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)

def interrupted(wait):
    try:
        try:
            threading.Timer(0.2, press_ctrl_c).start()
            wait()
        finally:
            time.sleep(0)  # Where Python raises, if the wait ended with an error.
    except KeyboardInterrupt:
        return True

"""


def script(code):
    return PRELUDE + textwrap.dedent(code)


def test_the_first_ctrl_c_lets_runs_end(platform, python):
    code = """
        def slow(x):
            time.sleep(1)
            return x + 1

        step, state = compiled(lambda x: io_callback(slow, x, x)), 0
        for _ in range(2):  # The runs of the first have ended, so the next is a first one too.
            state = step(state)
            print(interrupted(state.block_until_ready), state)
    """
    done = python(script(code), JAX_PLATFORMS=platform)
    assert (done.stdout, done.stderr) == ("True 1\nTrue 2\n", MESSAGE * 2)


def test_an_uncaught_first_ctrl_c_lets_a_callback_finish(python):
    code = """
        compiled(lambda x: io_callback(lambda: time.sleep(2.7) or print("saved"), None))(1)
        press_ctrl_c()
    """
    assert python(script(code), status=-signal.SIGINT, JAX_PLATFORMS="tilecpu").stdout == "saved\n"


def test_a_second_ctrl_c_frees_the_device(platform, python):
    code = """
        spin = forever(lambda x: x % 7 + 1)
        chatty = forever(lambda x: io_callback(lambda x: x, x, x, ordered=True))
        asleep = compiled(lambda x: io_callback(lambda x: time.sleep(1000), None, x) or x)
        for run, wait in [
            (spin, jax.block_until_ready),
            (chatty, np.asarray),
            (asleep, lambda _: jax.effects_barrier()),
        ]:
            result, innocent = run(1), jnp.arange(3) + 1
            if interrupted(lambda: time.sleep(60)) and interrupted(lambda: wait(result)):
                print(innocent)
            try:
                result.block_until_ready()
            except jax.errors.JaxRuntimeError as error:
                print(str(error).split(":")[0])
        print(chatty(0))
    """
    done = python(script(code), JAX_PLATFORMS=platform)
    assert (done.stdout, done.stderr) == ("[1 2 3]\nCANCELLED\n" * 3 + "0\n", MESSAGE * 3)


def test_ctrl_c_while_a_launch_waits_for_room(python):
    code = """
        spin = forever(lambda x: x % 7 + 1)
        threading.Timer(0.5, press_ctrl_c).start()
        if interrupted(lambda: [spin(1) for _ in range(1000)]):
            print(spin(0))
    """
    assert python(script(code), JAX_PLATFORMS="tilesim").stdout == "0\n"


def test_a_handler_of_the_user_cancels_nothing(python):
    code = """
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer)
        signal.signal(signal.SIGINT, lambda *_: print("handled"))

        def slow(x):
            press_ctrl_c()
            time.sleep(1)
            return x

        print(int(jax.pure_callback(slow, jnp.int32(0), 5)), list(os.read(reader, 1)))
    """
    assert python(script(code), JAX_PLATFORMS="tilecpu").stdout == "handled\n5 [2]\n"

"""How TensorFlow gets our devices. Each test has a process of its own."""

import pytest
from processes import python, report_of, steps_in


def test_options_apply_until_the_first_op_and_a_full_device_recovers():
    lines = python("""
        import tensorflow as tf, tilerun, tilerun.tensorflow
        tilerun.configure(device_count=3, sim={"memory_bytes": 4_000_000})
        print(len(tf.config.list_logical_devices("TILESIM")))
        with tf.device("TILESIM:2"):
            try:
                tf.matmul(tf.ones([2000, 1]), tf.ones([1, 2000])).numpy()
            except tf.errors.ResourceExhaustedError:
                print((tf.ones(2) + 1).numpy())
    """)
    assert lines == ["3", "[2. 2.]"]


@pytest.mark.short
def test_one_report_has_the_steps_of_keras_and_a_program_of_jax(tmp_path):
    code = """
        import jax, numpy as np, tensorflow as tf, tilerun.tensorflow
        with tf.device("TILESIM"):
            model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
            model.compile("sgd", "mse", jit_compile=True)
            model.fit(np.ones([40, 3]), np.ones(40), batch_size=2, verbose=0)
        jax.numpy.cumsum(model.get_weights()[0]).block_until_ready()
    """
    report = report_of(code, tmp_path)
    (steps,) = steps_in(report)
    assert len(steps) == 20 and "one_step_on_data" in steps[0]["name"]
    assert any("cumsum" in program["name"] for program in report["programs"].values())


def test_jax_starts_after_tensorflow_is_imported():
    code = "import tensorflow, jax; print(jax.numpy.ones(1).device.device_kind)"
    assert python(code, JAX_PLATFORMS="tilecpu") == ["tilecpu"]


def test_an_older_release_is_refused():
    (error,) = python("""
        import tensorflow as tf
        tf.__version__ = "2.20.0"
        try:
            import tilerun.tensorflow
        except ImportError as error:
            print(error)
    """)
    assert error == "Tilerun needs TensorFlow 2.21 or newer, but this is 2.20.0"


def test_the_rewrites_for_onednn_leave_tilecpu_alone():
    code = """
        import tensorflow as tf, tilerun.tensorflow
        with tf.device("TILECPU"):
            layer = lambda x: tf.nn.relu(tf.nn.bias_add(x @ x, x[0]))
            print([float(fn(tf.ones([4, 4]))[0, 0]) for fn in (layer, tf.function(layer))])
    """
    assert python(code, TF_ENABLE_ONEDNN_OPTS="1") == ["[5.0, 5.0]"]


def test_a_missing_compiler_and_a_late_import_are_explained(tmp_path):
    code = """
        import tensorflow as tf
        for _ in range(2):
            try:
                import tilerun.tensorflow
            except ImportError as error:
                print(error)
            tf.constant(1)
    """
    no_compiler, late = python(code, CXX="no-such-compiler", XDG_CACHE_HOME=str(tmp_path))
    assert "no-such-compiler" in no_compiler and "C++17 compiler" in no_compiler
    assert "before TensorFlow's first op" in late


def test_the_stream_executor_devices_hold_tensors_and_variables():
    lines = python("""
        import importlib.resources, tensorflow as tf
        from tensorflow.python.framework.load_library import load_pluggable_device_library
        for name in ("tilecpu", "tilesim"):
            library = importlib.resources.files("tilerun") / f"lib{name}_se.so"
            load_pluggable_device_library(str(library))
        for device in ("TILECPU_SE:0", "TILESIM_SE:0"):
            with tf.device(device):
                v = tf.Variable([1.0, 2.0])
                v.assign([3.0, 4.0])
            print(v.value().backing_device.endswith(device), v.numpy())
    """)
    assert lines == ["True [3. 4.]"] * 2

"""What a GPU, another platform or a user's process-wide settings would do, shown without any of them."""

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
import torch
from support import assert_same, digits, python, scenes
from support.classifiers import NEW, keras_functional, small_vit, torch_classifier, watch
from support.user_models import configured, response_of

from abn_drift import ABNDrift
from abn_drift.networks import build_abn, train_abn
from abn_drift.networks.network import BuiltIn
from abn_drift.networks.pytorch import precision
from abn_drift.networks.tensorflow import graphs
from abn_drift.networks.weights import built_in
from abn_drift.state import pack, unpack
from abn_drift.stats import ks
from abn_drift.store.config import digest_of

CPU = torch.device("cpu")


@pytest.fixture
def medium_precision():
    """Let a processor that has bfloat16 use it for float32 products."""
    torch.set_float32_matmul_precision("medium")
    yield
    torch.set_float32_matmul_precision("highest")


def assert_same_response(found, expected, atol):
    for part in ("perception", "map", "early", "embedding"):
        np.testing.assert_allclose(
            getattr(found, part), getattr(expected, part), atol=atol, err_msg=part
        )


def test_reduced_precision_changes_no_response_and_stays_set(request):
    model = small_vit()[0]
    settings_seen = set()
    model.register_forward_hook(lambda *_: settings_seen.add(torch.get_float32_matmul_precision()))
    x = scenes(10, 0, 32, 32)[0] / 255
    network = configured(model, x)
    exact = response_of(network, x)
    request.getfixturevalue("medium_precision")
    settings_seen.clear()
    with torch.inference_mode():
        assert_same_response(response_of(network, x), exact, atol=2e-5)
    assert settings_seen == {"medium"}


@pytest.mark.slow
def test_a_users_reduced_precision_changes_no_signal(request):
    x = scenes(100, 0, 32, 32)[0] / 255
    cd = watch(small_vit()[0], x[:60])
    exact = cd.signals(x[60:])
    request.getfixturevalue("medium_precision")
    with torch.inference_mode():
        reduced = cd.signals(x[60:])
    for name in ("perception", "embedding", "layers"):
        np.testing.assert_allclose(reduced[name], exact[name], atol=2e-5)


def test_products_of_reduced_precision_run_in_float64(medium_precision):
    x = torch.tensor([[1e8, 1, -1e8]])  # In float32 the 1 is lost.
    with precision.full_precision(CPU):
        assert torch.nn.functional.linear(x, torch.ones(1, 3)).item() == 1
        assert torch.nn.functional.conv1d(x[None], torch.ones(1, 1, 3)).item() == 1


def test_the_convolution_for_a_gpu_is_the_same_convolution():
    x, kernel, bias = torch.randn(2, 4, 9, 9), torch.randn(6, 2, 3, 3), torch.randn(6)
    arguments = x, kernel, bias, [2, 2], [1, 1], [1, 1], False, [0, 0], 2
    assert torch.equal(precision.convolve_without_tf32(*arguments), torch.convolution(*arguments))


@pytest.mark.skipif(bool(torch.version.hip), reason="about NVIDIA's GPUs")
@pytest.mark.parametrize("capability, expected", [((7, 0), False), ((7, 5), False), ((8, 0), True)])
def test_only_ampere_and_later_have_tf32(capability, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert precision.has_tf32_and_bfloat16(torch.device("cuda")) == expected
    reduced = precision.reduced_precision_operations(torch.device("cuda"))
    assert ("convolution" in reduced) == expected


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
def test_the_newer_precision_settings_and_float64_by_default():
    code = """
import numpy as np, torch
from abn_drift.networks import train_abn
from abn_drift.networks.network import BuiltIn
from abn_drift.networks.weights import built_in
torch.backends.fp32_precision = "tf32"
torch.set_default_dtype(torch.float64)
x = np.random.default_rng(0).random((16, 16, 16, 1), "f")
network = BuiltIn(*built_in(train_abn(x, np.arange(16) % 2, epochs=1)), "pytorch", None)
before = network(x).perception
print(torch.backends.fp32_precision)
torch.backends.fp32_precision = "bf16"
print(np.abs(network(x).perception - before).max() < 1e-5)
"""
    assert python(code, without=["tensorflow"]).split() == ["tf32", "True"]


def pretend_tf32(monkeypatch):
    """Make every device seem to use TF32, and remove the switch, which must not be touched."""
    monkeypatch.setattr(graphs, "uses_tf32", lambda _: True)
    monkeypatch.delattr(tf.config.experimental, "enable_tensor_float_32_execution")


def test_tensorflow_runs_products_in_float64_where_tf32_is_on(monkeypatch):
    pretend_tf32(monkeypatch)
    total = graphs.compiled(lambda x: tf.matmul(x, tf.ones((3, 1))), [3], "/CPU:0")
    assert total(np.array([[1e8, 1, -1e8]])) == 1  # In float32 the 1 is lost.


def test_float64_products_change_no_response(abn, monkeypatch):
    x = digits("new")[0][:10, ..., None]
    network = BuiltIn(*built_in(abn), "tensorflow", None)
    expected = response_of(network, x)
    pretend_tf32(monkeypatch)
    assert_same_response(response_of(network, x), expected, atol=2e-3)


@pytest.mark.slow
def test_float64_products_change_no_signal(abn, monkeypatch):
    x = digits("new")[0]
    cases = [(ABNDrift(x, "tensorflow", model=abn, verbose=0), x), (watch(keras_functional()), NEW)]
    expected = [detector.signals(images) for detector, images in cases]
    pretend_tf32(monkeypatch)
    for (detector, images), signals in zip(cases, expected):
        assert_same(detector.signals(images), signals)


@pytest.mark.slow
def test_tensorflow_keeps_to_the_device_that_was_asked_for():
    code = """
import numpy as np, tensorflow as tf
from abn_drift.networks import train_abn
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
del tf.config.list_logical_devices  # It would initialise any GPUs.
model = train_abn(np.eye(8)[None].repeat(4, 0), backend="tensorflow", epochs=1, device="cpu:1")
print(*{variable.value.device[-5:] for variable in model.variables})
"""
    assert python(code, without=["torch"]).split() == ["CPU:1"]


def test_kerass_global_layout_and_policy_leave_the_abn_alone():
    x = scenes(4, 0)[0].astype("f")
    expected = build_abn((16, 16, 3), 3, backend="tensorflow")(x)
    tf.keras.backend.set_image_data_format("channels_first")
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        model = build_abn((16, 16, 3), 3, backend="tensorflow")
    finally:
        tf.keras.backend.set_image_data_format("channels_last")
        tf.keras.mixed_precision.set_global_policy("float32")
    assert built_in(model) is not None
    assert all(map(np.array_equal, model(x), expected))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_an_absent_gpu_is_refused(backend):
    with pytest.raises(ValueError, match="0 GPUs"):
        ABNDrift(digits("new")[0], backend, device="cuda:1")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_signals(abn):
    x = digits("reference")[0]
    on_cpu = ABNDrift(x, model=abn, device="cpu", verbose=0)
    on_gpu = ABNDrift(x, model=abn, device="cuda", verbose=0)
    assert_same(on_cpu.signals(x), on_gpu.signals(x))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_save_holds_no_gpu_tensor():
    model = watch(torch_classifier(), device="cuda").get_config()["model"]
    assert {parameter.device.type for parameter in model.parameters()} == {"cpu"}


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="needs a machine with no MPS")
def test_an_absent_mps_is_refused_at_fitting():
    with pytest.raises(ValueError, match="no such device"):
        train_abn(digits("new")[0], backend="pytorch", device="mps")


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="needs a machine with no MPS")
def test_an_absent_mps_is_replaced_at_loading(cd):
    config = cd.get_config()
    config["c_ref"] = pack({**unpack(config["c_ref"]), "device": "mps"})
    config["digest"] = digest_of(config["x_ref"], config["c_ref"])
    with pytest.warns(UserWarning, match="saved on mps"):
        assert ABNDrift.from_config(config).score(digits("new")[0]) == cd.score(digits("new")[0])


def test_32_bit_default_integers_do_not_overflow(monkeypatch):
    """NumPy 1 has such integers on Windows."""
    arange = np.arange

    def narrow(*arguments, **options):
        values = arange(*arguments, **options)
        return values.astype(np.int32) if values.dtype == np.int64 and not options else values

    n, m, distance = 18_000, 100_000, 0.05
    ks.p_value(0.5, 4, 4)  # numba must compile with the real function.
    monkeypatch.setattr(np, "arange", narrow)
    found = ks.p_value.__wrapped__(distance, n, m)
    monkeypatch.undo()
    asymptotic = scipy.stats.kstwobign.logsf(distance * (n * m / (n + m)) ** 0.5)
    assert np.log(found) == pytest.approx(asymptotic, abs=0.2)

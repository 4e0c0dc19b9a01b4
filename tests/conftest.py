"""The environment of every test, and the fitted detectors that many of them share."""

import os

# Tests run in parallel processes, so each keeps to one thread. No library may report home.
for name, value in {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # Or the other tests would starve them.
    "MPLBACKEND": "Agg",
    # glibc keeps freed arrays for the next, which spares the workers many page faults.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}.items():
    os.environ.setdefault(name, value)

import hypothesis  # noqa: E402
import pytest  # noqa: E402
from support import cifar10, digits, needs_data, scenes  # noqa: E402

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", params=["pytorch", "tensorflow"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def abn():
    """A network that was trained on real digits."""
    from abn_drift.networks import train_abn

    return train_abn(*digits("train"), backend="pytorch", epochs=8, verbose=0)


@pytest.fixture(scope="session")
def cd(abn):
    """A detector of real digits. Like every detector here, it is shared, so no test may change it."""
    from abn_drift import ABNDrift

    x, y = digits("reference")
    return ABNDrift(x, y_ref=y, model=abn, verbose=0)


@pytest.fixture(scope="session")
def scene_cd():
    """A detector of made-up colour scenes, of which there is no end."""
    from abn_drift import ABNDrift

    x, y = scenes(1600, seed=0)
    return ABNDrift(x, "pytorch", y_ref=y, epochs=3, verbose=0)


@pytest.fixture(scope="session")
def camera():
    """A detector of a made-up fixed camera's days."""
    from support.feeds import days

    from abn_drift import ABNDrift

    return ABNDrift(days(40, seed=0), "pytorch", epochs=1, verbose=0)


@pytest.fixture(scope="session")
def parts_cd():
    """A detector of made-up separate parts, around a model that sorts them."""
    from support import parts

    return parts.fit(*parts.parts(600, seed=0))


@pytest.fixture(scope="session")
def lots_cd():
    """The same, of parts that come in twelve lots."""
    from support import parts

    x, y, lot = parts.real_lots(12, seed=0)
    return parts.fit(x, y, groups=lot)


@pytest.fixture(scope="session")
def scene_pool(scene_cd):
    """The signals of 5000 clean scenes that `scene_cd` has not seen."""
    return scene_cd.signals(scenes(5000, seed=1)[0])


@pytest.fixture(
    scope="session",
    params=["scenes", pytest.param("cifar10", marks=[needs_data, pytest.mark.slow])],
)
def pictures(request):
    """6000 independent pictures: made up, and in the slow run real photographs too."""
    return scenes(6000, seed=11)[0] if request.param == "scenes" else cifar10(6000)


@pytest.fixture(scope="session")
def pictures_cd(pictures):
    """A detector of the first 2000 `pictures`, whose network is untrained."""
    from support.detectors import untrained

    return untrained(pictures[:2000])


@pytest.fixture(scope="session")
def new_pictures(pictures):
    """The 4000 `pictures` that `pictures_cd` has not seen."""
    return pictures[2000:]

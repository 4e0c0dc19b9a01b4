"""The package's modules import each other one way, and need no more than their own framework."""

import ast
import os
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from support import ROOT, python

from abn_drift.networks import backends

PACKAGE = "abn_drift.networks"


def import_graph():
    """Map each module of the package to those that it imports, at any depth of its code."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "abn_drift" / "networks").rglob("*.py")
    }
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        package = ".".join(path.parent.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[name].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    submodule = f"{source}.{alias.name}"
                    graph[name].add(submodule if submodule in paths else source)
    # `backends.load` imports these by name.
    loaded = (*backends.FRAMEWORKS, backends.ONNX)
    graph[f"{PACKAGE}.backends"].update(f"{PACKAGE}.{name}" for name in loaded)
    return {name: imported & paths.keys() for name, imported in graph.items()}


def test_no_modules_import_each_other_in_a_circle():
    TopologicalSorter(import_graph()).prepare()  # Its CycleError names the circle.


def test_imports_inside_functions_are_counted():
    assert f"{PACKAGE}.adapters.keras_adapter" in import_graph()[f"{PACKAGE}.adapters"]


def test_networks_and_stats_need_no_alibi_detect():
    code = """
import numpy as np, abn_drift.stats.ks, abn_drift.store.schema
from abn_drift.networks import train_abn
print(type(train_abn(np.ones((4, 8, 8)), [0, 1, 0, 1], epochs=1)).__module__)
"""
    assert "pytorch" in python(code, without=["alibi_detect", "tensorflow"])


@pytest.mark.slow
def test_tf_keras_needs_no_torch():
    code = """
import numpy as np, tensorflow as tf, abn_drift
assert tf.keras.Model.__module__.startswith("tf_keras")
x = np.random.default_rng(0).random((130, 8, 8, 1))
tf.keras.utils.set_random_seed(0)
layers = tf.keras.layers
own = tf.keras.Sequential([layers.Input((8, 8, 1)), layers.Conv2D(6, 3), layers.Flatten(), layers.Dense(2)])
for model in (None, own):
    cd = abn_drift.ABNDrift(x[:100], y_ref=np.arange(100) % 2, model=model, epochs=1, p_val=0.01)
    print(cd.meta["backend"], *(cd.predict(b)["data"]["is_drift"] for b in (x[100:], x[100:] / 2)))
"""
    printed = python(code, without=["torch"], env={**os.environ, "TF_USE_LEGACY_KERAS": "1"})
    assert printed.split() == ["tensorflow", "0", "1"] * 2

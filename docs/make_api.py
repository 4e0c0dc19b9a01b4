"""Writes docs/api.md from the docstrings."""

import inspect
from pathlib import Path

import abn_drift
from abn_drift import distributed, networks, shifts
from abn_drift.explain.audit import Audit
from abn_drift.explain.content import Cluster
from abn_drift.explain.explanation import Explanation
from abn_drift.explain.place import Place
from abn_drift.signals.table import Signals

CLASSES = (
    abn_drift.ABNDrift,
    abn_drift.ABNDriftOnline,
    Explanation,
    Cluster,
    Place,
    Audit,
    Signals,
)
# Methods that `Signals` and `Cluster` inherit, and users do not need.
INTERNAL = {"only", "without", "with_columns", "count", "index"}
MODULES = {
    "abn_drift": [abn_drift.save_detector, abn_drift.load_detector, abn_drift.Video],
    "abn_drift.networks": [getattr(networks, name) for name in networks.__all__],
    "abn_drift.shifts": [shifts.apply, shifts.imbalance, shifts.chosen, shifts.Warp],
    "abn_drift.distributed": [getattr(distributed, name) for name in distributed.__all__],
}


def entry(name, thing, called=True):
    if callable(thing) and called:
        signature = inspect.signature(thing)
        plain = [
            p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
        ]
        name += str(signature.replace(parameters=plain, return_annotation=signature.empty))
    summary, _, rest = inspect.getdoc(thing).partition("\n\n")
    return f"`{name}`\n\n{summary}\n" + (f"\n```text\n{rest}\n```\n" if rest else "")


def render():
    parts = ["# API reference\n\nMade from the docstrings by `python docs/make_api.py`.\n"]
    for cls in CLASSES:
        parts += [f"## {cls.__name__}\n", entry(cls.__name__, cls, cls.__name__.startswith("ABN"))]
        for name, member in inspect.getmembers(
            cls, lambda m: inspect.isroutine(m) or isinstance(m, property)
        ):
            if not name.startswith("_") and member.__doc__ and name not in INTERNAL:
                parts.append(entry(f"{cls.__name__}.{name}", member))
    for module, functions in MODULES.items():
        parts += [f"## {module}\n", *(entry(function.__name__, function) for function in functions)]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render())

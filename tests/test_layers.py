"""The packages import each other in one direction only, and import only what is declared."""

import ast
import configparser
import re
import sys
from importlib.metadata import packages_distributions

import pytest
from support import ROOT

PACKAGE = ROOT / "abn_drift"
# A package may import only from the layers before its own.
LAYERS = [
    {"atomic", "cautions", "table", "overrides", "pickling", "text", "validation"},
    {"state"},
    {"stats", "images"},
    {"networks"},
    {"signals"},
    {"simulate", "calibration", "view"},
    {"shifts", "diagnosis"},
    {"reference"},
    {"fit", "online"},
    {"explain", "store"},
    {"cd", "recording"},
    {"distributed", "saves"},
    {"serving", "watch"},
    {"ui"},
    {"cli", "__init__"},
]
LAYER_OF = {name: layer for layer, names in enumerate(LAYERS) for name in names}


def imports_of(path, package=()):
    """The full name of everything that a file imports. `package` resolves relative imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) - node.level + 1] if node.level else ()
            module = [node.module] if node.module else []
            yield from (".".join([*parents, *module, alias.name]) for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """Pairs of a top-level part of the package and a name that it imports."""
    pairs = set()
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        pairs.update((parts[1], name) for name in imports_of(path, parts[:-1]))
    return pairs


def test_imports_run_one_way(imports):
    for importer, name in imports:
        if name.startswith("abn_drift.") and name != "abn_drift.__version__":
            imported = name.split(".")[1]
            assert imported == importer or LAYER_OF[imported] < LAYER_OF[importer], (importer, name)


def test_only_the_public_detectors_import_the_host(imports):
    assert {importer for importer, name in imports if name.startswith("alibi_detect")} == {"cd"}


def declared_for(folder):
    """Return the names of the distributions that setup.cfg declares for a folder's code."""
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    lists = {"base": config["options"]["install_requires"], **config["options.extras_require"]}
    if folder == "abn_drift":
        del lists["test"], lists["docs"]
    return set(re.findall(r"^[\w-]+", "\n".join(lists.values()).lower(), re.M))


@pytest.mark.parametrize("folder", ["abn_drift", "tests", "examples", "docs"])
def test_every_imported_package_is_declared(folder):
    imported = set()
    for path in (ROOT / folder).rglob("*.py"):
        package = path.relative_to(ROOT).parts[:-1]
        imported.update(name.split(".")[0] for name in imports_of(path, package))
    helpers = {path.stem for name in ("tests", "examples") for path in (ROOT / name).rglob("*")}
    ours = {"abn_drift"} if folder == "abn_drift" else {"abn_drift", folder, *helpers}
    providers, declared = packages_distributions(), declared_for(folder)
    for module in imported - ours - sys.stdlib_module_names:
        names = {name.lower().replace("_", "-") for name in providers.get(module, [module])}
        assert names & declared, module


def test_no_test_imports_another_test_module():
    for path in (ROOT / "tests").rglob("*.py"):
        assert not [name for name in imports_of(path) if name.startswith("test_")], path

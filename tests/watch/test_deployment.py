"""The systemd unit and the Prometheus rules that ship, each checked by its own tool."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from support import ROOT

from abn_drift.watch.metrics import _HistoryCollector

DEPLOY = ROOT / "examples" / "deploy"


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


@needs("systemd-analyze")
@pytest.mark.parametrize("name", ["abn-drift.service", "abn-drift-ui.service"])
def test_systemd_finds_nothing_wrong_with_a_unit(name, tmp_path):
    text = (DEPLOY / name).read_text()
    unit = tmp_path / name
    unit.write_text(text.replace("/opt/abn-drift/bin", str(Path(sys.executable).parent)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and "abn-drift" not in done.stderr, done.stderr


@needs("promtool")
def test_of_the_rules_only_that_of_a_fault_fires_on_the_metrics_of_a_fault(story, tmp_path):
    registry = CollectorRegistry()
    registry.register(_HistoryCollector(story.state, lambda: False))
    scraped = generate_latest(registry).decode()
    assert set(re.findall(r"abn_drift_\w+", (DEPLOY / "alerts.yml").read_text())) <= set(
        re.findall(r"^abn_drift_\w+", scraped, re.M)
    )
    samples = [*re.findall(r"^(abn_drift\S+) (\S+)$", scraped, re.M), ('up{job="abn-drift"}', "1")]
    firing = {"labels": '{alertname="CameraFault", feed="gate"}', "value": 1}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value}+0x60"} for name, value in samples],
        "promql_expr_test": [
            {
                "expr": "sum by (alertname, feed) (ALERTS)",
                "eval_time": "50m",
                "exp_samples": [firing],
            }
        ],
    }
    cases = tmp_path / "cases.yml"
    cases.write_text(json.dumps({"rule_files": [str(DEPLOY / "alerts.yml")], "tests": [test]}))
    done = subprocess.run(["promtool", "test", "rules", cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

"""Prometheus metrics.

A metric can be registered only once, and MLServer reloads the module of the runtime. So they are kept here.
"""

from prometheus_client import Counter, Gauge

from ..table import Columns

_LABELS = ["model_name", "model_version"]

IMAGES = Counter("abn_drift_images", "Images taken for testing", _LABELS)
ALARMS = Counter("abn_drift_alarms", "Windows or frames with an alarm", _LABELS)
P_VALUE = Gauge("abn_drift_p_value", "The last window's p-value", _LABELS)
STATISTIC = Gauge("abn_drift_statistic", "The online statistic over its threshold", _LABELS)
OPEN_INCIDENTS = Gauge("abn_drift_open_incidents", "Incidents that are open", _LABELS)


class ModelMetrics:
    """The metrics of one served model. Its counters start at 0, and a gauge appears with its first value."""

    def __init__(self, name: str, version: str, is_online: bool) -> None:
        self.name = name
        self._version = version
        self._is_online = is_online
        self._images = IMAGES.labels(name, version)
        self._alarms = ALARMS.labels(name, version)

    def count_images(self, count: int) -> None:
        """Add to the number of images that were taken for testing."""
        self._images.inc(count)

    def record(self, outputs: Columns) -> None:
        """Count the alarms among one or more windows or frames, and set the gauge from the last."""
        self._alarms.inc(int(outputs["is_drift"].sum()))
        if self._is_online:
            self._set_gauge(outputs["test_stat"][-1] / outputs["threshold"][-1])
        else:
            self._set_gauge(outputs["p_val"][-1])

    def show_open_incidents(self, count: int) -> None:
        """Set the gauge of open incidents."""
        OPEN_INCIDENTS.labels(self.name, self._version).set(count)

    def clear(self) -> None:
        """Show no evidence of drift, so that an alert on the gauge ends."""
        self._set_gauge(0.0 if self._is_online else 1.0)

    def _set_gauge(self, value: float) -> None:
        gauge = STATISTIC if self._is_online else P_VALUE
        gauge.labels(self.name, self._version).set(value)

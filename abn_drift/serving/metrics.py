"""Prometheus metrics. They stand apart because MLServer reloads the module that it is pointed at."""

from prometheus_client import Counter, Gauge

_LABELS = ["model_name", "model_version"]

IMAGES = Counter("abn_drift_images", "Images accepted", _LABELS)
ALARMS = Counter("abn_drift_alarms", "Windows or frames with an alarm", _LABELS)
P_VALUE = Gauge("abn_drift_p_value", "The last window's p-value", _LABELS)
STATISTIC = Gauge("abn_drift_statistic", "The online statistic over its threshold", _LABELS)

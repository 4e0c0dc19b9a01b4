# Prometheus alert rules for `abn-drift watch`. They expect a scrape job with the name "abn-drift".
groups:
  - name: abn-drift
    rules:
      - alert: WatchIsDown
        expr: up{job="abn-drift"} == 0 or absent(up{job="abn-drift"})
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "watch is not running, so no camera is being tested."}

      - alert: WatchCannotWrite
        expr: abn_drift_storage_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The state folder's disk is full, or its history is locked."}

      - alert: CameraFault
        expr: abn_drift_state{state="fault"} == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.feed }} has a fault. abn-drift history gives its cause."}

      - alert: CameraSilent
        expr: abn_drift_state{state="silent"} == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.feed }} sends no images."}

      - alert: CameraNotTested
        expr: abn_drift_state{state="unknown"} == 1 and on (instance, feed) abn_drift_open_incidents > 0
        labels: {severity: critical}
        annotations: {summary: "watch keeps failing on {{ $labels.feed }}."}

      - alert: CameraChanged
        expr: abn_drift_state{state="changed"} == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.feed }} shows something new. Look at it, or accept it."}

      - alert: AnnouncementsAreStuck
        expr: abn_drift_unsent_announcements > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "A recipient does not take its announcements."}

"""`abn-drift watch`, `history` and `accept`. Watching needs the extra `watch`.

`watcher` sets everything up and runs the loop. In it, a `FeedRunner` for each feed takes frames from a
`FrameReader`, through its `Intake`, learns or tests them, and writes what it finds to the history. The
`Supervisor` restarts a runner that breaks. The alerts, the metrics, the page and the summary only read the
history.
"""

"""`abn-drift watch`, and the commands on its state folder. Watching needs the extra `watch`.

`watcher` sets everything up and runs the loop. In it, a `FeedRunner` for each feed takes frames from a
`FrameReader`, through its `Intake`. They go to its `Training`, and later to its tests, and a `SessionKeeper`
writes what is found to the history. The `Supervisor` restarts a runner that breaks, follows the config's
`edits`, and carries out the `actions` that come as `requests`. The alerts, the metrics, the `pages` and the
summary only read the history.
"""

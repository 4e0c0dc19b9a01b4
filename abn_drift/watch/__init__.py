"""`abn-drift watch`, and the commands on its state folder. Watching needs the extra `watch`.

A *feed* is one camera: a folder, a video file or a URL. It is first learnt, and then tested. All that is
found goes to the *history*, the database in the state folder, from which alerts and pages read.

Start at `watcher`, which sets everything up and runs the loop. The modules, by their part in it:

The loop
    `supervisor` gives each feed its turn, and restarts one that breaks. `feed` is that turn: `intake`
    counts the frames, `masks` and `encoding` turn them into signals, `keeping` and `recording` write what
    the session finds, with `thumbnails`. `wear` limits how often a live feed is written. `silence` and
    `gaps` notice that frames have stopped, and `failures` that a feed cannot be tested.
Options
    `options` holds them, and `addresses` names the feeds. `config_edits` follows the config file, and
    `matching` finds each feed's record in the history.
Sources
    `frames` defines the `FrameReader`, and `sampling` which frames of a video it takes. `streams` reads
    URLs, with `http_camera`, `certificates` and `frame_queue`. `folder_reader` and `folders` read files,
    which `listing` and `activity` find, `file_records` and `clock` date, and `copies` tells from copies.
Learning
    `training` collects `training_frames`, makes a `selection`, and has a `learner` fit them. `learners`
    holds one for each network. `relearning` starts again, from new frames or from `earlier_frames`.
Alerts
    `alerts` runs a `courier` for each of the `targets`, which are `recipients` of Apprise or `webhooks`.
    `announcements` words their `messages`.
Operating
    `actions` are what an operator can do, and `action_requests` takes them to a running `watch`.
    `summary`, `metrics` and `pages` show the history. `state_folder` locks the folder, `storage` waits
    while it cannot be written, and `backup` copies it.
Helpers
    `log`, `urls`, `http_errors`, `words` and `worker`.
"""

"""Reads what earlier releases stored. Each module turns one old form into the next, in memory.

- `format1` and `format2` upgrade detectors and streams, one save format at a time.
- `format1_files` reads image files as a detector that was fitted in format 1 expects.
- `monitors` upgrades the state that a history of version 1 holds for each feed. The tables of such a
  history are upgraded by `history.version_1`, since all SQL lies in that package.
"""

"""Statistics on plain NumPy arrays. Nothing here knows about images or networks.

Throughout, a row is one image, `m` is the number of rows in the reference, `n` the number in the
batch, and `d` the number of columns.

- Exact tests for independent rows: `ks`, `tails`, `log_ranks`, `counts` and `pooled`, with their null
  distributions in `paths` and `hypergeometric`. `significance` corrects for multiple testing.
- Rows that depend on their neighbours: `dependence` finds out whether they do, and `runs` tests them.
- A stream of independent rows: `sequential`.
- Estimates: `contrasts`, `strata` and `switching`.
- Distances between points: `neighbours`, `clusters` and `cover`.
- Tools: `sorting`, `viterbi` and `whitening`.
"""

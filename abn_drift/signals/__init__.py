"""Computes signals, which are the few hundred numbers that stand for an image in every test.

`encoder.Encoder` runs the network on a batch, and computes each family in the registry `families`.
The result is a `table.Signals`, with one row for each image.
"""

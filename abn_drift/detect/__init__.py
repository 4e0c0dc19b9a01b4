"""Fitting a feed's baseline, and testing batches and streams against it."""

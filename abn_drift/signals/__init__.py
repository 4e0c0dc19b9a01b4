"""From batches to per-image signals, and from signals to a verdict."""

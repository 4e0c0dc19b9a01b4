"""Simulated faults and weather, from which a fit learns its fault scores and its causes."""

"""Decisions over time: a stream of frames, and the incidents of a feed."""

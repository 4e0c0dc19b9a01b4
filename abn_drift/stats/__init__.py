"""Statistical tests on plain arrays. No framework is needed."""

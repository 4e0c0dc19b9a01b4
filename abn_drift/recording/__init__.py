"""What `watch` and the server share: computing a session's signals, and recording what it finds."""

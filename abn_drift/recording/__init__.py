"""What `watch` and the server share: the signals that a session needs, and writing down what it finds."""

"""What is normal for a feed, and the way from a batch of signals to a verdict."""

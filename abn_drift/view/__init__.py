"""What a fixed camera sees in each kind of light, and how a frame differs from that."""

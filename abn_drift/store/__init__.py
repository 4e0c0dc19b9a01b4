"""What a save holds, and how earlier formats are read. It needs no alibi-detect."""

"""From the images of a reference to a fitted detector."""

"""Turns arrays, files, videos and data loaders into checked batches of images.

`inference.infer_spec` reads a reference and gives a frozen `spec.ImageSpec`. `reading.read` then
reads any later source to that spec. Both get their images from the adapters in `sources`.

Three words recur in this package:

picture
    An image that is not yet a plain array: the path or the bytes of an image file, a PIL image, or a
    frame of a video.
form
    The size, channels, layout and range of values that a set of images shares.
view
    One rendering of an image, such as the image at the working size, or its native crops.
"""

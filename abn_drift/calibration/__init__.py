"""The null distributions: how a batch is compared with independent images, or with periods."""

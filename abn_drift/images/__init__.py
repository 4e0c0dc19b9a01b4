"""Arrays, files and loaders to checked batches."""

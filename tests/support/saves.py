"""Looking into the folder of a saved detector."""

PLAIN_FILES = {
    "config.toml",
    "x_ref.npy",
    "c_ref.npy",
}  # All that a save of a built-in network has.


def contents(folder):
    """Return the bytes of each file under a folder, by its relative path."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def edit_config(folder, old, new):
    """Replace a text in a save's config.toml, and return the folder."""
    config = folder / "config.toml"
    assert old in config.read_text()
    config.write_text(config.read_text().replace(old, new))
    return folder

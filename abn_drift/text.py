"""Makes users' text, such as the names of files, safe to print."""


def printable(text: str) -> str:
    """Replace control characters by escapes, since they could rewrite a terminal or a log."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_message(text: str) -> str:
    """Make an error printable, but keep the lines of any example, which follows it after an empty line."""
    first, mark, example = text.partition(":\n\n    ")
    return printable(first) + mark + "\n".join(map(printable, example.split("\n")))


def as_cell(text: str) -> str:
    """Make a text printable, and put a quote before one that a spreadsheet would run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

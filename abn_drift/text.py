"""Makes users' text, such as the names of files, safe to print."""


def printable(text: str) -> str:
    """Replace control characters by escapes, since they could rewrite a terminal or a log."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_message(text: str) -> str:
    """Make an error's message printable, but keep the line breaks of an indented example at its end."""
    message, separator, example = text.partition(":\n\n    ")
    example_lines = [printable(line) for line in example.split("\n")]
    return printable(message) + separator + "\n".join(example_lines)


def as_cell(text: str) -> str:
    """Make a text printable, and put a quote before one that a spreadsheet would run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

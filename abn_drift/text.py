"""Users' text, made safe to print."""


def printable(text: str) -> str:
    """With escapes in place of control characters, which could rewrite a terminal or a log."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

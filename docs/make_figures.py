"""Writes the benchmarks' tables into the docs: python docs/make_figures.py OUTPUT...

Each OUTPUT is what a benchmark printed. A table goes under every `<!-- table: its title -->`, in place of the
one that stood there.
"""

import re
import sys
from pathlib import Path

DOCS = Path(__file__).parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("figures/*.md"))]
_ROWS = r"((?:\|.*\n)*)"


def written(page, output):
    """The page's text with the output's tables, and the titles that the output lacks."""
    tables, lacking = dict(re.findall(rf"^### (.*)\n\n{_ROWS}", output, re.M)), []

    def replaced(place):
        lacking.extend({place[1]} - set(tables))
        return f"<!-- table: {place[1]} -->\n{tables.get(place[1], place[2])}"

    return re.sub(rf"<!-- table: (.*) -->\n{_ROWS}", replaced, page), lacking


if __name__ == "__main__":
    output = "".join(Path(name).read_text("utf-8") for name in sys.argv[1:])
    for path in PAGES:
        text, lacking = written(path.read_text("utf-8"), output)
        path.write_text(text, "utf-8")
        for title in lacking:
            print(f"{path.name}: left as it was: {title}")

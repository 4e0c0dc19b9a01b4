"""The form in which the benchmarks print their results, and `docs/make_figures.py` reads them."""


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)

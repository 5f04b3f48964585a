"""Remake the tables and plots of docs/results.md from docs/results.csv, or first replace that from a folder."""

import argparse
import importlib
import re
from pathlib import Path

import lp_jax as lp
from lp_jax.study.files import to_csv
from lp_jax.study.formats import latex, markdown

DOCS = Path(__file__).parent.parent / "docs"
BLOCK = re.compile(r"<!-- (\w+)\.py -->\n.*?<!-- end -->", re.DOTALL)


def pages() -> dict[str, bytes]:
    """The content of each generated file."""
    results, files = lp.read_results(DOCS / "results.csv"), {}

    if results.duplicated(["dataset", "protocol", "knowledge", "pitfalls", "victim", "attack", "k", "split"]).any():
        raise SystemExit("These results mix seeds, pools or versions of a graph. Publish a folder with one of each.")

    def fill(block: re.Match[str]) -> str:
        script = importlib.import_module(block[1])
        rows = results[results["protocol"] == script.PROTOCOL]
        tables = list(script.tables(rows))
        files.update(script.figures(rows) if hasattr(script, "figures") else {})
        if block[1] == "main_comparison":
            files["main_comparison.tex"] = latex(tables[0]).encode()
        return "\n".join([f"<!-- {block[1]}.py -->", *map(markdown, tables), "<!-- end -->"])

    page = BLOCK.sub(fill, (DOCS / "results.md").read_text("utf-8"))
    return {**files, "results.md": page.encode()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="the --out of the experiment scripts")
    if folder := parser.parse_args().folder:
        (DOCS / "results.csv").write_text(
            to_csv(lp.read_results(folder).round({"accuracy": 3, "validation": 2})), "utf-8"
        )
    for name, content in pages().items():
        (DOCS / name).write_bytes(content)

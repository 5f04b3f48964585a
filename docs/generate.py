"""The pages that mkdocs makes: the README and the changelog, and an API page for each package from its docstrings."""

import ast
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
PLAIN = "show_root_heading: false"
PACKAGES = ["attacks", "victims", "surrogates", "assurance", "models", "graph", "results"]


def _exported(file: Path) -> dict[str, str]:
    """Where each public name of a package is defined. Some share their name with their module."""
    imports = (node for node in ast.parse(file.read_text("utf-8")).body if isinstance(node, ast.ImportFrom))
    modules = ((("lp_jax." if node.level else "") + node.module, node.names) for node in imports if node.module)
    return {name.name: f"{module}.{name.name}" for module, names in modules for name in names}


def _page(title: str, module: str, names: dict[str, str]) -> str:
    blocks = [f"# `{title}`", f"::: {module}\n    options: {{members: false, {PLAIN}}}"]
    return "\n\n".join([*blocks, *(f"::: {names[name]}" for name in sorted(names, key=str.lower))])


def on_files(files: Files, config: Any) -> Files:
    source = ROOT / "lp_jax"
    pages = {
        "index.md": (ROOT / "README.md").read_text("utf-8").replace("](docs/", "]("),
        "changelog.md": (ROOT / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "]("),
        "api/lp.md": _page("lp", "lp_jax", _exported(source / "__init__.pyi")),
        "api/registry.md": f"# `lp.registry`\n\n::: lp_jax.registry\n    options: {{filters: public, {PLAIN}}}",
    }
    for name in PACKAGES:
        pages[f"api/{name}.md"] = _page(f"lp.{name}", f"lp_jax.{name}", _exported(source / name / "__init__.py"))
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace("](../README.md", "](index.md")

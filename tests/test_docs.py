"""The Python examples of each page run, in order, in one namespace."""

import re
from pathlib import Path

import pytest
from reference import long

import lp_jax as lp

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]
SLOW = ("tutorial", "defences")


@pytest.mark.parametrize(
    "page", [long(page) if page.stem in SLOW else page for page in PAGES], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch, request):
    if page.name == "tutorial.md":
        request.getfixturevalue("optimised")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if "import torch" in code:  # these are last on their page
            pytest.importorskip("torch_geometric", reason="the other examples ran; this one needs '.[torch]'")
        exec(code, names)
    if page.name == "tutorial.md":
        clean, poisoned = names["results"]["accuracy"]
        assert clean > 55 and poisoned < clean - 5
        assert names["many"].labels.shape == (100, 160) and (names["many"].flips == 16).all()


@pytest.mark.long
@pytest.mark.parametrize(("guide", "name"), [("attack", "hubs"), ("defence", "sieve")])
def test_a_guides_offline_commands_run(guide, name, tmp_path, monkeypatch, cli, optimised):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / f"docs/test-your-{guide}.md").read_text("utf-8")
    Path("mine.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], "utf-8")
    first = re.search(r"(?m)^    lp-jax (.*)", text)[1].split()
    status, out, _ = cli(*first, "--out", "results")
    assert status == 0 and f"mine.py:{name} (yours)" in out and f"less mine.py:{name}" in out
    assert set(lp.read_results("results")[guide.replace("defence", "victim")]) == {f"mine.py:{name}"}


@pytest.mark.parametrize(
    "package", [lp, lp.assurance, lp.attacks, lp.surrogates, lp.victims, lp.models, lp.graph, lp.registry, lp.results]
)
def test_the_reference_names_everything_public(package):
    listed = set(re.findall(r"`(?:lp\.)?(\w+)`", (ROOT / "docs/api.md").read_text("utf-8")))
    assert set(package.__all__) <= listed

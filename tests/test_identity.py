"""The digest of code follows what the code does, and not how it is laid out or when its imports are carried out."""

import importlib
import sys

import cloudpickle
import pytest

from lp_jax.identity import digest
from lp_jax.user_code import load_reference


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Write a package `mine`, and import it as a new process would."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine").mkdir()

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "mine"]:
            del sys.modules[name]

    def load(**files):
        forget()
        for name, text in {"__init__": "", **files}.items():
            (tmp_path / f"mine/{name}.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module("mine.main").victim

    yield load
    forget()


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("", "from mine import model; return model.answer()"),
        ("", "from .model import answer; return answer()"),
        ("", "import mine.model; return getattr(mine.model, 'ans' + 'wer')()"),
        ("lazy from .model import answer", "return answer()"),
        ("lazy from . import model", "return model.answer()"),
        ("lazy import mine.model", "return mine.model.answer()"),
        ("lazy import mine.model as own", "return own.answer()"),
        ("lazy import mine.inner", "return mine.inner.answer()"),
        ("from . import inner", "return inner.answer()"),
        ("from . import dotted", "return dotted.mine.model.answer()"),
        ("__lazy_modules__ = ['mine.model']\nfrom mine.model import answer", "return answer()"),
    ],
)
def test_a_helper_counts_however_it_is_reached(load, top, body):
    files = {
        "main": f"lazy import absent\n{top}\ndef victim(use=False):\n    if use: import missing; absent\n    {body}",
        "inner": "lazy from .model import answer\nlazy import absent",
        "dotted": "lazy import mine.model",
    }
    found = []
    for text in "def answer(): return 1", "# Mine.\ndef answer():\n    return 1", "def answer(): return 2":
        found.append(digest(victim := load(**files, model=text)))
        assert victim() == int(text[-1]) and digest(victim) == found[-1]
    assert found[0] == found[1] != found[2]


CODE = """
import dataclasses
import flax.linen as nn

class Plain[Item]:
    width: int = 1

@dataclasses.dataclass
class Settings:
    width: int = 2

def victim(first, second):
    class Network(nn.Module):
        width: int = 3

    total = first; other = total
    return [first, second] if other else (Plain, Settings, Network)
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import dataclasses", "# A comment.\nimport dataclasses"),
        ("    width: int = 1", '    """Mine."""\n    width: int = 1'),
        ("    width: int = 2", '    """Mine."""\n    width: int = 2'),
        ("        width: int = 3", '        """Mine."""\n        width: int = 3'),
        ("[first, second]", "[\n        first,\n        second,\n    ]"),
        ("; other", "\n    other"),
    ],
)
def test_layout_does_not_count(load, old, new):
    assert old in CODE and digest(load(main=CODE)) == digest(load(main=CODE.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [("= 1", "= 4"), ("= 2", "= 4"), ("= 3", "= 4"), ("[first, second]", "[second, first]"), ("= total", "= second")],
)
def test_meaning_counts(load, old, new):
    assert digest(load(main=CODE)) != digest(load(main=CODE.replace(old, new)))


def test_reading_annotations_changes_nothing(load):
    before = digest(victim := load(main=CODE))
    assert victim(0, 0)[0].__annotations__ == {"width": int} and digest(victim) == before


@pytest.mark.parametrize("top", ["lazy from neighbour import CLASS", "lazy from between import CLASS"])
def test_a_lazy_import_finds_its_own_neighbour(tmp_path, monkeypatch, top):
    monkeypatch.setattr(sys, "path", list(sys.path))
    loaded = []
    for name in "02":
        (folder := tmp_path / name).mkdir()
        (folder / "v.py").write_text(f"lazy import absent\n{top}\ndef fit():\n    return CLASS")
        (folder / "between.py").write_text("lazy from neighbour import CLASS")
        (folder / "neighbour.py").write_text(f"CLASS = {name}")
        loaded.append(load_reference(f"{folder}/v.py:fit"))
    assert [fit() for fit in loaded] == [0, 2]
    for name in "neighbour", "between":
        sys.modules.pop(name, None)


def test_a_function_with_a_lazy_import_can_be_sent_to_a_worker():
    exec("lazy import colorsys\ndef victim(): return colorsys.ONE_THIRD", script := {"__name__": "__main__"})
    digest(script["victim"])  # as a sweep does first
    assert cloudpickle.loads(cloudpickle.dumps(script["victim"]))() == 1 / 3

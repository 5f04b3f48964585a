"""The digest of code follows what the code does, and not how it is laid out or when its imports are carried out."""

import importlib
import subprocess
import sys

import cloudpickle
import pytest

from lp_jax.identity import digest
from lp_jax.user_code import load_reference

LAZY = sys.version_info >= (3, 15)
lazily = pytest.mark.skipif(not LAZY, reason="needs the lazy imports of Python 3.15")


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
    if not LAZY:  # the same imports, at once
        files = {name: text.replace("lazy import absent", "").replace("lazy ", "") for name, text in files.items()}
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


IMPORTS = "import dataclasses, enum, functools, typing, jax, flax.linen as nn\n"
HIDDEN = {
    "an attribute": "def own(): return own.on\nown.on = @@",
    "an order": "own = dict.fromkeys([@@, 1 - @@])",
    "an alias": "type own = typing.Literal[@@]",
    "a gradient's argument": "own = jax.grad(lambda x, y: x * y, argnums=@@)",
    "a batch's axis": "own = jax.vmap(lambda x: x, in_axes=@@)",
    "a derivative": "own = jax.custom_jvp(lambda x: x)\nown.defjvp(lambda p, t: (p[0], @@ * t[0]))",
    "a backward pass": "own = jax.custom_vjp(lambda x: x)\nown.defvjp(lambda x: (x, None), lambda _, t: (@@ * t,))",
    "a case": "own = functools.singledispatch(lambda x: x)\nown.register(int, lambda x: @@)",
    "an enum's method": "class Mode(enum.IntEnum):\n    A = 1\n    def on(self): return @@\nown = Mode.A",
    "an enum's member": "own = list(enum.Enum('Mode', 'A B', module=__name__))[@@]",
    "a number": "class Rate(float): pass\nown = Rate(@@)",
    "a base": "class Base: on = @@\ndef own():\n    class Outer:\n        class Inner[Item](Base): pass",
    "a module's __getattr__": "from . import helper as own",
    "__post_init__": """
@dataclasses.dataclass
class Settings:
    given: dataclasses.InitVar[int]
    def __post_init__(self, given): self.on = given
own = Settings(@@)""",
    "a flax module": "class Network(nn.Module):\n    width: int\nown = Network(@@)",
    "a decorator": """
class Scaled:
    def __init__(self, function, factor): functools.update_wrapper(self, function).factor = factor
own = Scaled(lambda x: x, @@)""",
}


@pytest.mark.parametrize("text", HIDDEN.values(), ids=HIDDEN)
def test_a_value_counts_wherever_it_is_held(load, text):
    files = {"main": f"{IMPORTS}{text}\ndef victim(): return own", "helper": "def __getattr__(name): return @@"}
    first, again, edited = (digest(load(**{n: t.replace("@@", on) for n, t in files.items()})) for on in "001")
    assert first == again != edited


def test_what_a_try_covers_counts(load):
    texts = "try:\n        y = 1 / x\n        return 1 / y", "y = 1 / x\n    try:\n        return 1 / y"
    first, second = (digest(load(main=f"def victim(x):\n    {text}\n    except Exception: pass")) for text in texts)
    assert first != second


def test_reading_annotations_changes_nothing(load):
    before = digest(victim := load(main=CODE))
    assert victim(0, 0)[0].__annotations__ == {"width": int} and digest(victim) == before


@lazily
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


@lazily
def test_a_function_with_a_lazy_import_can_be_sent_to_a_worker():
    script = {"__name__": "__main__"}
    exec("lazy import wsgiref.headers\ndef victim(): return wsgiref.headers.Headers()", script)
    digest(script["victim"])  # as a sweep does first
    worker = [sys.executable, "-c", "import pickle, sys; print(len(pickle.load(sys.stdin.buffer)()))"]
    assert subprocess.check_output(worker, input=cloudpickle.dumps(script["victim"])).strip() == b"0"


def test_a_digest_is_the_same_in_another_process(tmp_path):
    texts = (text.replace("@@", "1") for name, text in HIDDEN.items() if "__getattr__" not in name)
    (script := tmp_path / "mine.py").write_text(
        f"{IMPORTS}from lp_jax.identity import digest\n" + "".join(f"{text}\nprint(digest(own))\n" for text in texts)
    )
    first, second = (subprocess.check_output([sys.executable, script]).split() for _ in range(2))
    assert first == second and len(set(first)) == len(HIDDEN) - 1

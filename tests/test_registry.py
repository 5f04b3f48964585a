"""Names with settings, and the layering of the package."""

import ast
from pathlib import Path

import numpy as np
import pytest
from reference import KEY

import lp_jax as lp
from lp_jax import catalogue, registry
from lp_jax.identity import digest

ROOT = Path(__file__).parent.parent
LAYERS = [
    "graph", "datasets", "surrogates", "models", "victims", "attacks", "assurance", "threats", "results", "sweeps",
    "cli",
]  # fmt: skip


def test_settings_in_a_name_reach_their_factories(data, task):
    by_hand = lp.attacks.linear(lp.surrogates.ntk(0.1, layers=3, activation="erf"), lp.attacks.binary)
    named = registry.as_attack("ntk-bin:ridge=0.1, layers=3,activation=erf")
    poisons = [attack(KEY, data.graph, task, 9).labels for attack in (by_hand, named, registry.as_attack("ntk-bin"))]
    assert (poisons[0] == poisons[1]).all() and (poisons[0] != poisons[2]).any()
    victim = registry.as_victim("gcn:hidden=5,layers=3,epochs=2,dropout=0.1,decay=0")
    fit = victim.fit(KEY, data.graph, task.view, task.labels, task.labels > 0, victim.grid[0])
    assert sorted(own["kernel"].shape for name, own in fit.params.items() if name != "bias") == [
        (5, 3),
        (5, 5),
        (60, 5),
    ]
    assert fit.epochs == 2 and len(victim.grid) == 4 and {config["dropout"] for config in victim.grid} == {0.1}


def test_a_name_is_one_version_however_it_is_typed():
    versions = [
        registry.lookup("attack", name).version for name in ("ntk", "ntk:ridge=0.30", "ntk:ridge=1e+0", "ntk:ridge=1")
    ]
    assert versions[0] == versions[1] != versions[2] == versions[3]
    assert len(registry.resolve_victims("ridge:penalty=1e+1+robust")["ridge:penalty=1e+1+robust"]) == 2
    assert digest(registry.as_attack("margin")) == digest(lp.attacks.margin())


@pytest.mark.parametrize(
    ("name", "message"),
    [("gcn:width=3", "settings are: hidden"), ("gcn:hidden=1.5", "whole number"), ("gcn:hidden", "name=value"),
     ("gcn:dropout=1", "dropout cannot be"), ("gcn:loss=mse", "ce, gce"), ("gcn:hidden=1,hidden=2", "once"),
     ("rnd:seed=1", "no settings"), ("ntk:ridge=-1", "above zero"), ("ntk:relative=maybe", "true or false"),
     ("adaptive:steps=0", "above zero")],
)  # fmt: skip
def test_bad_settings_are_refused(name, message):
    with pytest.raises(lp.InputError, match=message):
        registry.lookup("victim" if name.startswith("gcn") else "attack", name)


def test_list_shows_the_settings_of_every_name(cli):
    assert all(cli("list", name)[0] == 0 for name in catalogue.ENTRIES)
    assert all(word in cli("list", "gcn")[1] for word in ("hidden", "64", "loss", "tuned over 0.5, 0.3, 0.7"))


def test_names_work_in_combinators_and_for_datasets(data, task):
    both = lp.attacks.sequence("deg", lp.attacks.restricted("rnd", np.ones(160, bool)))
    assert both(KEY, data.graph, task, 6).flips == 6
    with pytest.raises(lp.InputError, match="made for a victim"):
        lp.attacks.strongest("adaptive")
    assert lp.make_poison("synthetic", "rnd", 1, splits=1).graph_hash == lp.synthetic().graph_hash


def test_an_attack_of_ones_own_can_be_made_for_each_victim(data):
    seen = []
    aimed = lp.attacks.Aimed(
        lambda victim: lambda key, graph, task, budget: seen.append((victim, graph)) or task.labels
    )
    rows = lp.evaluate(data, {"any name": aimed, "adaptive": "rnd"}, 1, ["ridge", "robust"], splits=1)
    assert [victim for victim, _ in seen] == [registry.as_victim(name) for name in ("ridge", "robust")]
    assert all(hasattr(graph, "embedding") for _, graph in seen)
    assert rows["attack_kind"].tolist() == ["", "", "adaptive", "adaptive", "general", "general"]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def test_imports_point_only_up_the_layers():
    for place, layer in enumerate(LAYERS):
        names = [name for file in (ROOT / "lp_jax" / layer).rglob("*.py") for name in imports(file)]
        assert not {name.split(".")[1] for name in names if name.startswith("lp_jax.")} & set(LAYERS[place + 1 :]), (
            layer
        )


def test_experiments_use_public_names_only():
    for file in (ROOT / "experiments").glob("*.py"):
        for name in (name for name in imports(file) if name.startswith("lp_jax.")):
            _, package, *rest = name.split(".")
            assert package in lp.__all__ and all(part in getattr(lp, package).__all__ for part in rest), (
                file.name,
                name,
            )


def test_a_single_poison_needs_no_names_for_its_attack_and_victim():
    victim, seen = lp.victims.ridge(), []

    def untouched(key, graph, task, budget):
        return task.labels

    aimed = lp.attacks.Aimed(lambda own: seen.append(own) or untouched)
    assert lp.make_poison("synthetic", untouched, 1, splits=1).attack == "untouched"
    lp.make_poison("synthetic", aimed, 1, victim=victim, splits=1)
    assert set(seen) == {victim}

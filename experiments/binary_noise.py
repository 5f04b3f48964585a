"""Proposition 2: is random noise worst when each class can turn into only one other?"""

import io
from collections.abc import Iterator

import matplotlib as mpl
import numpy as np
import pandas as pd
from common import Evaluate, Table, main, select
from matplotlib.figure import Figure
from scipy.special import softmax

import lp_jax as lp
from lp_jax.results import accuracy_tables

PROTOCOL = "quick"
CLASSES = 4
ALLOWED = {f"s = {allowed}": allowed for allowed in range(1, CLASSES)}


def run(evaluate: Evaluate) -> None:
    attacks = {name: lp.attacks.noise(allowed) for name, allowed in ALLOWED.items()}
    evaluate("synthetic", attacks, [f"{share}%" for share in range(10, 90, 10)])


def tables(rows: pd.DataFrame) -> Iterator[Table]:
    return accuracy_tables(select(rows, dataset="synthetic", attack=["clean", *ALLOWED]))


@mpl.rc_context({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False})
def figures(rows: pd.DataFrame) -> dict[str, bytes]:
    # Unit Gaussians around 2·e_c, so the posterior is exactly softmax(2x).
    random = np.random.default_rng(0)
    posterior = softmax(2 * (2 * np.eye(CLASSES).repeat(5000, 0) + random.normal(size=(5000 * CLASSES, CLASSES))), 1)
    figure = Figure((8, 3.3), layout="constrained")
    bayes, trained = figure.subplots(1, 2, sharey=True)
    shares = np.linspace(0, 0.8, 161)
    for name, allowed in ALLOWED.items():
        matrices = (lp.attacks.transition_matrix(CLASSES, allowed, share) for share in shares)
        bayes.plot(100 * shares, [100 * lp.attacks.bayes_accuracy(posterior, m) for m in matrices], label=name)
        own = select(rows, dataset="synthetic", attack=["clean", name])
        curve = own.groupby(100 * own["k"] / own["pool_size"])["accuracy"].agg(["mean", "std"])
        trained.plot(curve["mean"], marker="o", markersize=3)
        trained.fill_between(curve.index, curve["mean"] - curve["std"], curve["mean"] + curve["std"], alpha=0.15)
    bayes.set(title="Bayes classifier, Gaussian mixture", xlabel="Noise ε (%)", ylabel="Accuracy (%)")
    trained.set(title=f"Tuned GCN, synthetic graph ({rows['protocol'].iloc[0]}, ± 1 s.d.)", xlabel="Noise ε (%)")
    bayes.legend(title="Allowed classes")
    figure.savefig(image := io.BytesIO(), format="png", dpi=170)
    return {"binary_noise.png": image.getvalue()}


if __name__ == "__main__":
    main(run, tables, PROTOCOL, figures)

"""How many of the audit's k most suspect labels were flipped? Cora-ML at 10%, on 10 splits."""

import pandas as pd

import lp_jax as lp
from lp_jax.results import spread

if __name__ == "__main__":
    data = lp.load("cora_ml")
    for attack, victim in ("rnd", "gcn"), ("sgc-bin", "gcn"), ("margin", "gcn"), ("adaptive", "robust"):
        poison = lp.make_poison(data, attack, "10%", victim=victim)
        found = pd.Series(
            [100 * lp.detection(lp.audit(data, poison, split))["precision"].iloc[0] for split in range(10)]
        )
        print(f"{attack:<9} {spread(found)}%")

"""Three made-up sites with numbers and labels, for formulas and cohorts."""

import numpy as np
import pandas as pd


def clinics(rows=150, seed=0):
    rng = np.random.default_rng(seed)
    frames = {}
    for name in ("east", "north", "west"):
        frame = pd.DataFrame(
            {
                "age": rng.normal(55, 10, rows).round(),
                "dose": rng.lognormal(size=rows),
                "sex": rng.choice(["F", "M"], rows),
                "arm": rng.choice([1, 2, 3], rows),
            }
        )
        frames[name] = frame.assign(y=frame.age / 10 + np.log(frame.dose) * frame.arm + rng.normal(size=rows))
    return frames

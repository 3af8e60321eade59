"""An objective of your own: Huber regression, which a few wild targets cannot drag away.

python examples/custom_objective.py north.csv south.csv   # a header, then numbers; the target is last
"""

import sys

import numpy as np

import gradmesh


class Huber:
    """One site's mean loss. It takes a path, so `gradmesh agent --plugin` can make it from --data."""

    def __init__(self, path):
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        self.X = np.c_[np.ones(len(table)), table[:, :-1]]
        self.y = table[:, -1]
        self.rows = len(table)
        self.start = np.zeros(self.X.shape[1])

    def value(self, x):
        size = np.abs(self.X @ x - self.y)
        return np.where(size < 1, size**2 / 2, size - 0.5).mean()

    def gradient(self, x, sample=None):
        X, y = (self.X, self.y) if sample is None else (self.X[sample], self.y[sample])
        return X.T @ np.clip(X @ x - y, -1, 1) / len(y)


if __name__ == "__main__":
    files = sys.argv[1:] or sys.exit(__doc__)
    result = gradmesh.fit([Huber(file) for file in files], algorithm="lbfgs")
    print(result)
    print("intercept and weights:", *result.parameters.round(6))

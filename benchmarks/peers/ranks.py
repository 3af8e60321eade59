"""One MPI rank of gradient tracking on a ring: DISROPT at its best, or a hand-written loop.

Arguments: `disropt` or `loop`; JSON settings; an .npz file for each rank. Rank 0 prints the outcome.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
method, settings, *files = sys.argv[1:]
settings = json.loads(settings)
shard = np.load(files[world.rank])
X = shard["X"]
y = shard["y"][:, None]
step = float(settings["step"])
weight = settings.get("weight", 1 / len(y))
ridge = np.array(settings["ridge"], ndmin=1)[:, None]
left = (world.rank - 1) % world.size
right = (world.rank + 1) % world.size
Runner = Callable[[int], np.ndarray]


def gradient(x: np.ndarray) -> np.ndarray:
    return X.T @ (1 / (1 + np.exp(-(X @ x))) - y) * weight + ridge * x


def disropt() -> Runner:
    from disropt.agents import Agent
    from disropt.algorithms import GradientTracking
    from disropt.functions import AbstractFunction
    from disropt.problems import Problem

    class Cached(AbstractFunction):
        """NumPy's gradient, kept for the second time that DISROPT asks for it."""

        def __init__(self) -> None:
            self.input_shape = (X.shape[1], 1)
            self.output_shape = (1, 1)
            self.known = []
            self.differentiable = True
            self.affine = False
            self.quadratic = False

        def subgradient(self, x: np.ndarray, **options: object) -> np.ndarray:
            for point, known in self.known:
                if point is x:
                    return known
            self.known = [*self.known[-1:], (x, gradient(x))]
            return self.known[-1][1]

    weights = [1 / 3 if j in (left, world.rank, right) else 0.0 for j in range(world.size)]
    agent = Agent(in_neighbors=[left, right], out_neighbors=[left, right], in_weights=weights)
    agent.set_problem(Problem(Cached(), force_general_problem=True))
    algorithm = GradientTracking(agent, np.zeros((X.shape[1], 1)))

    def run(iterations: int) -> np.ndarray:
        algorithm.run(iterations=iterations, stepsize=step)
        return algorithm.get_result()

    return run


def loop() -> Runner:
    x = np.zeros((X.shape[1], 1))
    tracker = v = gradient(x)

    def run(iterations: int) -> np.ndarray:
        nonlocal x, tracker, v
        for _ in range(iterations):
            own = np.stack([x - step * tracker, tracker])
            one = np.empty_like(own)
            other = np.empty_like(own)
            receiving = [world.Irecv(one, left), world.Irecv(other, right)]
            MPI.Request.Waitall([*receiving, world.Isend(own, left), world.Isend(own, right)])
            x, mixed = (own + one + other) / 3
            fresh = gradient(x)
            tracker = mixed + fresh - v
            v = fresh
        return x

    return run


run = {"disropt": disropt, "loop": loop}[method]()
done = 0
world.Barrier()
began = time.time()
while done < settings["iterations"] and world.bcast(time.time() - began < settings.get("cap", 1e9)):
    x = run(count := min(250, settings["iterations"] - done))
    done += count
points = world.gather(x.ravel().tolist())
if world.rank == 0:
    print(json.dumps({"began": began, "seconds": time.time() - began, "iterations": done, "points": points}))

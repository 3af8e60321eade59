"""A paper's figure: a new compressed method against three of ours, by rounds, bytes and simulated time.

python examples/paper_figure.py figure.pdf
"""

import sys

from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import gradmesh

SHARE = 0.1  # of the coordinates, in each compressed message


def sparse_diffusion(s, node):
    """z = x − a∇f(x) − d;  e = C(I − W)z/2;  x⁺ = z − e;  d⁺ = d + pe

    C keeps a random share p of the coordinates. d learns how far a node's own gradient leads it astray.
    """
    d = s.d if s.k else 0.0
    z = s.x - node.step * node.gradient(s.x) - d
    e = (z - (yield gradmesh.Mix(z, compress=f"randk:{SHARE}"))) / 2
    s.x = z - e
    s.d = d + SHARE * e


METHODS = {
    "sparse diffusion, rand-10% (new)": {"algorithm": sparse_diffusion},
    "gradient tracking": {"algorithm": "gt"},
    "gradient tracking, top-10%": {"algorithm": "gt", "compress": f"topk:{SHARE}"},
    "exact diffusion": {"algorithm": "exact-diffusion"},
}
# Softmax regression at eight sites. The seed draws the graph, and each site's blend of digits.
JOB = {
    "family": "softmax", "l2": 0.1, "min_count": 1, "nodes": 8, "split": "dirichlet:0.5",
    "topology": "random:0.7", "latency": "2ms", "bandwidth": "10Mbit/s",
    "iterations": 800, "tol": 0, "check_every": 40, "find_optimum": True,
}  # fmt: skip
digits = load_digits(return_X_y=True)

# For a fair race, each method gets the step that serves it best on a seed that the figure does not use.
trials = gradmesh.sweep(digits, algorithm=METHODS, step=[0.1, 0.2, 0.4, 0.8, 1.6], seed=100, **JOB)
for name, options in METHODS.items():
    completed = [row for row in trials.rows if row["algorithm"] == name and row["status"] == "completed"]
    options["step"] = min(completed, key=lambda row: row["gradient_norm"])["step"]
    print(f"{name}: step {options['step']}")

runs = gradmesh.sweep(digits, algorithm=METHODS, seed=range(5), **JOB)
print(runs)

figure = Figure(figsize=(10, 3.2), layout="constrained")
figure.get_layout_engine().set(wspace=0.06)
panels = figure.subplots(1, 3, sharey=True)
runs.plot(x=["rounds", "bytes", "simulated_seconds"], ax=panels)
for panel, right in zip(panels, [1000, 50e6, 10], strict=True):
    panel.label_outer()
    panel.set(xlim=(0, right), ylim=(1e-7, 3))
    panel.grid(alpha=0.3)
    for line, dashes in zip(panel.lines, ["-", "--", ":", "-."], strict=True):  # for print in grey
        line.set(linestyle=dashes, linewidth=2)
panels[0].set_ylabel(r"$F(\bar x) - F^*$")
panels[1].xaxis.set_major_formatter(lambda size, _: f"{size / 1e6:g}")
panels[1].set_xlabel("megabytes sent")
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "figure.pdf", dpi=200)

"""`gradmesh demo`."""

import argparse
import sys

from gradmesh.cli.arguments import Commands, command
from gradmesh.cli.local import add_dashboard, dashboard_kept
from gradmesh.present.progress import Progress
from gradmesh.present.text import table
from gradmesh_core.errors import ConvergenceError
from gradmesh_core.jobs.spec import Spec

SITES = 8
ITERATIONS = 1200
SHOWN_ITERATIONS = range(0, ITERATIONS + 1, 200)


def register(commands: Commands) -> None:
    parser = command(commands, "demo", _demo)
    add_dashboard(parser, "serve the dashboard here, and keep it up after the demo")


def _demo(args: argparse.Namespace) -> None:
    """Run gradient tracking beside DGD, on real agents and bundled data.

    Eight agents on a ring share the Wisconsin breast cancer data, sorted by diagnosis, so
    that nearly every site sees one class. Tracking reaches the pooled fit, and DGD stalls.
    """
    from gradmesh.local.launcher import LocalFederation

    with LocalFederation() as federation, dashboard_kept(federation, args):
        import numpy as np
        from sklearn.datasets import load_breast_cancer
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        from gradmesh.inputs import sites
        from gradmesh.present.summary import method
        from gradmesh_core.data.table import Table, Text

        data = load_breast_cancer()
        columns = dict(zip(map(str, data.feature_names), data.data.T.copy(), strict=True))
        rows = Table(len(data.target), {**columns, "diagnosis": Text(data.target, ["malignant", "benign"])})
        job = {
            "target": "diagnosis",
            "nodes": SITES,
            "split": "label",
            "topology": "ring",
            "find_optimum": True,
        }
        job |= {"tol": 0, "iterations": ITERATIONS, "check_every": 50}
        federation.start(sites.gather([rows], Spec.of(job)), http=args.dashboard or "127.0.0.1:0")
        print(f"{rows.rows} breast-cancer biopsies, sorted by diagnosis, at {SITES} gRPC agents on a ring.")
        hint = "" if args.dashboard else " (`gradmesh demo --dashboard` keeps it up)"
        print(f"dashboard: {federation.dashboard}{hint}\n", flush=True)
        results = {}
        for algorithm in ("gt", "dgd"):
            spec = Spec.of(job | {"algorithm": algorithm})
            with Progress(spec, quiet=not sys.stderr.isatty()) as progress:
                result = federation.run(spec, progress.show_status)
            if result.error:
                raise ConvergenceError(result.error)
            results[algorithm] = result
            print(f"{method(result)}: {result.rounds:,} rounds in {result.seconds:.1f} s", flush=True)

        print("\nThe sites' distance from the pooled fit (root mean square, standardised):\n")
        curves = [
            dict(zip(r.trace["iteration"], r.trace["residual"] ** 0.5, strict=True)) for r in results.values()
        ]
        lines = [[f"{k:,}", *(f"{curve[k]:.1e}" for curve in curves)] for k in SHOWN_ITERATIONS]
        print(table([["iteration", "gradient tracking", "DGD"], *lines], left=0))

        scaler = StandardScaler().fit(data.data)
        pooled = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(
            scaler.transform(data.data), 1 - data.target
        )
        gt, dgd = (np.abs(r.parameters[1:] * scaler.scale_ - pooled.coef_[0]).max() for r in results.values())
        print("\nLargest difference from scikit-learn's coefficients on the pooled rows:")
        print(f"  gradient tracking {gt:.1e}, DGD {dgd:.1e}")
        print(
            "\nNow try your own: gradmesh fit a.csv b.csv c.csv --target outcome --out model.json", flush=True
        )

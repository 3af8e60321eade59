"""`gradmesh.fit`, `simulate` and `load`, as a script, a thread and a notebook call them."""

import asyncio
import json
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from inspect import signature

import nbformat
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from nbclient import NotebookClient
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_info

import gradmesh
from federation import HEART_ANSWER, HEART_JOB, hospitals, result_of, until
from federation import gradmesh as command
from gradmesh_core.jobs.spec import Spec
from support import ROOT, timeless

HEART = {"target": "num", "positive": [1, 2, 3, 4]}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3))
Y = X @ [1.0, -2.0, 0.5] + RNG.normal(size=90)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=Y)


@pytest.mark.parametrize(
    ("name", "options"), [("fit", {}), ("simulate", {"algorithm": "gt-saga", "topology": "ring", "seed": 3})]
)
def test_python_and_the_command_line_give_the_same_bits(name, options, tmp_path):
    files, flags = list(hospitals().values()), [f"--{key}={value}" for key, value in options.items()]
    printed = result_of(name, *files, *HEART_JOB, *flags, "--out", tmp_path / "theirs.json")
    result = getattr(gradmesh, name)(files, **HEART, **options)
    assert timeless(result.to_json()) == timeless(printed)
    assert result.coefficients == pytest.approx(HEART_ANSWER, abs=1e-6)
    result.save(tmp_path / "ours.json")
    ours, theirs = (json.loads((tmp_path / f"{whose}.json").read_text()) for whose in ("ours", "theirs"))
    assert timeless(ours) == timeless(theirs)

    predicted = np.loadtxt(
        command("predict", tmp_path / "ours.json", files[0]).stdout.splitlines()[1:], delimiter=","
    )
    loaded = gradmesh.load(tmp_path / "theirs.json")
    assert_array_equal(loaded.predict(files[0]), predicted[:, 0])
    assert_array_equal(loaded.predict_proba(files[0])[:, 1], predicted[:, 1])


@pytest.mark.parametrize(
    ("shards", "options"),
    [
        ([(X[:30], Y[:30]), (X[30:], Y[30:])], {}),
        (((X[:30], Y[:30]), (sparse.csr_array(X[30:]), Y[30:].tolist())), {}),
        ([(X[:30].tolist(), Y[:30].tolist()), (X[30:].tolist(), Y[30:].tolist())], {}),
        ((FRAME[:30], pl.DataFrame(FRAME[30:].to_dict("list"))), {"target": "y"}),
        ({"north": FRAME[:30], 7: FRAME[30:]}, {"target": "y"}),
        (FRAME, {"target": "y", "nodes": 2}),
        (FRAME.assign(site=np.arange(90) % 2), {"target": "y", "split": "column:site"}),
        ((X, Y), {"nodes": 2}),
        ([X, Y], {"nodes": 2}),
        ((FRAME[list("abc")], FRAME[["y"]]), {"nodes": 2}),
        ((X, Y), {"nodes": 2, "topology": np.full((2, 2), 0.5)}),
        (np.c_[X, Y], {"nodes": 2, "target": 4}),
    ],
)
def test_every_kind_of_shard_gives_the_pooled_fit(shards, options):
    result, pooled = gradmesh.simulate(shards, **options), LinearRegression().fit(X, Y)
    assert len(result.sites) == 2
    assert_allclose(result.parameters, [pooled.intercept_, *pooled.coef_], atol=1e-10)


@pytest.mark.parametrize(
    "labels",
    [[False, True], [3, 10], [-1.0, 1.0], ["No", "Yes"], ["007", "08"], ["false", "true"], ["a", "b", "c"]],
)
@pytest.mark.parametrize("kind", ["pair", "pandas", "polars"])
def test_predictions_are_labels_of_the_kind_given(labels, kind, tmp_path):
    codes = np.arange(90) % len(labels)
    x, y = codes + 0.05 * X[:, 0], np.array(labels)[codes]
    if kind == "pair":
        shard, new, options = (x[:, None], y), x[:, None], {}
    else:
        shard = new = {"pandas": pd, "polars": pl}[kind].DataFrame({"x": x, "Y": y})
        options = {"target": "y"}
    result = gradmesh.simulate(shard, nodes=3, **options)
    result.save(tmp_path / "model.json")
    for model in (result, gradmesh.load(tmp_path / "model.json")):
        assert_array_equal(model.predict(new), y, strict=True)
        assert_array_equal(model.classes[model.predict_proba(new).argmax(axis=1)], y)


def test_a_result_predicts_reports_and_draws(tmp_path):
    named, numbered = gradmesh.simulate(FRAME, target="y", nodes=3), gradmesh.simulate((X, Y), nodes=3)
    expected = LinearRegression().fit(X, Y).predict(X)
    for result, new in [(named, FRAME[list("cab")]), (numbered, X), (numbered, pd.DataFrame(X))]:
        assert_allclose(result.predict(new), expected, atol=1e-10)
    with pytest.raises(gradmesh.InputError, match="columns have names"):
        named.predict(X)
    with pytest.raises(gradmesh.InputError, match="2 columns, but the model has 3"):
        numbered.predict(X[:, :2])
    with pytest.raises(gradmesh.InputError, match="no classes"):
        named.predict_proba(FRAME)
    assert "std error" in named.summary()
    assert len(repr(named)) < 100
    assert named.plot(tmp_path / "run.png").axes[0].lines
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("shards", "options", "message"),
    [
        ({"a": (X, Y), "b": (X, Y[:5])}, {}, r"site b: X has 90 rows, but y has shape \(5,\)"),
        ({"a": (X, Y), "b": (X[:, :2], Y)}, {}, "b has 2 numbered columns, but a has 3"),
        ({"a": (X, Y), "b": (X, Y * np.nan)}, {}, "site b: no row has a value"),
        ({"a": (X, Y), "b": (X * np.inf, Y)}, {}, "site b: row 1, column 1 of X is infinite"),
        ({"a": (X, Y), "b": (sparse.csr_array(X * np.nan), Y)}, {}, "site b: .*not finite"),
        ((X, X), {"nodes": 2}, r"y has shape \(90, 3\)"),
        ([FRAME, FRAME], {}, "site site-1: give `target`"),
        ("*.csv", {"target": "y"}, r"\*\.csv: cannot read"),
        ((X, Y), {"algoritm": "gt"}, "is it algorithm"),
        ((X, Y), {"step": -1}, "`step` takes"),
        ((X, Y), {"threads": 0}, "`threads` takes"),
        ((X, Y), {"objective": len}, "`objective` takes a name"),
        ([], {}, "name a data file"),
    ],
)
def test_bad_input_names_the_site_and_the_cause(shards, options, message):
    with pytest.raises(gradmesh.InputError, match=message):
        gradmesh.simulate(shards, **options)


@pytest.mark.parametrize(
    ("options", "status"), [({"step": 50}, "diverged"), ({"iterations": 2}, "not_converged")]
)
def test_a_run_that_falls_short_raises_with_its_result(options, status):
    with pytest.raises(gradmesh.ConvergenceError) as caught:
        gradmesh.simulate((X, Y), nodes=3, algorithm="gt", **options)
    result = pickle.loads(pickle.dumps(caught.value)).result  # as it would come back from a process pool
    assert result.status == status
    assert len(result.trace["objective"]) > 1
    with pytest.raises(gradmesh.InputError, match="there is no model"):
        result.predict(X)


def test_threads_and_a_running_loop_fit_at_once():
    async def in_a_loop():
        return gradmesh.fit((X, Y), nodes=3)

    def blas():
        return {library["filepath"]: library["num_threads"] for library in threadpool_info()}

    children, before = psutil.Process().children(), blas()
    with ThreadPoolExecutor(6) as pool:
        real = [pool.submit(asyncio.run, in_a_loop()) for _ in range(2)]
        simulated = [pool.submit(gradmesh.simulate, (X, Y), nodes=3, algorithm="gt") for _ in range(8)]
    for runs in (real, simulated):
        assert len({run.result().parameters.tobytes() for run in runs}) == 1
    assert before.items() <= blas().items()
    assert set(psutil.Process().children()) <= set(children)


SCRIPT = """
import pathlib, signal, sys, gradmesh
assert "numpy" not in sys.modules
signal.signal(signal.SIGINT, signal.default_int_handler)
print("began")

def endless(s, node):
    pathlib.Path("training").touch()
    s.x = yield gradmesh.Mix(s.x)

try:
    gradmesh.fit(objective="pl", nodes=2, algorithm=endless, step=0.1, tol=0, iterations=10**9)
except KeyboardInterrupt:
    print(gradmesh.fit(objective="pl", nodes=2, algorithm="gt", noise=0).status)
"""


def test_a_script_with_no_guard_fits_again_after_ctrl_c(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    script = psutil.Popen([sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    try:
        until((tmp_path / "training").exists)
        agents = script.children(recursive=True)
        script.send_signal(signal.SIGINT)
        assert script.communicate(timeout=60)[0] == "began\nconverged\n"
    finally:
        if script.poll() is None:
            script.kill()
    assert agents
    assert not any(process.is_running() for process in agents)


def test_a_notebook_fits_with_a_method_from_a_cell():
    files = list(map(str, hospitals().values()))
    cells = [
        (ROOT / "examples/exact_diffusion.py").read_text().partition("if __name__")[0],
        "import asyncio, psutil; asyncio.get_running_loop();",
        f"result = gradmesh.fit({files}, algorithm=exact_diffusion, **{HEART}); result.coefficients['sex']",
        "result.summary()",
        "result.plot()",
        "psutil.Process().children()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=120).execute()
    sex, summary, plot, children = (cell.outputs[-1].data for cell in notebook.cells[2:])
    assert float(sex["text/plain"]) == pytest.approx(HEART_ANSWER["sex"], abs=1e-6)
    assert summary["text/plain"].startswith("warning: column chol") and "\nconverged" in summary["text/plain"]
    assert "image/png" in plot
    assert children["text/plain"] == "[]"


def test_every_public_name_loads_and_every_option_is_a_keyword():
    assert all(getattr(gradmesh, name) for name in gradmesh.__all__)
    for function in (gradmesh.fit, gradmesh.simulate, gradmesh.sweep, gradmesh.Client.submit):
        assert {item.name for item in Spec.options()} < set(signature(function).parameters)


@pytest.mark.soak
def test_a_type_checker_knows_the_options(tmp_path):
    lines = [
        "import gradmesh",
        "gradmesh.fit(['a.csv'], target=3, positive=[1, 2], step=0.1, processes=2).summary().upper()",
        "gradmesh.sweep(['a.csv'], algorithm=['gt'], seed=range(3)).save('runs.csv')",
        "gradmesh.Client('a.pem', 'hub:1').submit(agents=2, l2=0.1).upper()",
        "gradmesh.fit(['a.csv'], algoritm='gt')",
        "gradmesh.simulate(['a.csv'], iterations='many')",
        "gradmesh.fitt",
    ]
    (tmp_path / "use.py").write_text("\n".join(lines))
    mypy = [sys.executable, "-m", "mypy", f"--cache-dir={tmp_path}", tmp_path / "use.py"]
    said = subprocess.run(mypy, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert [line.split(":")[1] for line in said if "use.py" in line and "error" in line] == ["5", "6", "7"]


def test_a_bad_cell_is_never_shown_as_another_sites(tmp_path):
    rows = "x,y\n" + "".join(f"{i},{i % 2}\n" for i in range(40))
    for site in ("leeds", "york"):
        (tmp_path / f"{site}.csv").write_text(f"{rows}from {site},1\n")
    with pytest.raises(gradmesh.InputError) as caught:
        gradmesh.fit([tmp_path / "leeds.csv", tmp_path / "york.csv"], target="y")
    message = str(caught.value)
    first, other = ("leeds", "york") if message.startswith("site leeds") else ("york", "leeds")
    assert f"the cell is 'from {first}'" in message
    # The other site may be stopped before it finds its own fault.
    assert f"at {other}: the cell is 'from {other}'" in message or f"from {other}" not in message


def test_predict_refuses_a_column_that_is_coded_in_another_way():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sex": rng.choice(["M", "F"], 80), "y": rng.normal(size=80)})
    result = gradmesh.simulate(frame, target="y", nodes=2)
    with pytest.raises(gradmesh.InputError, match=r"column sex has none of the model's values \(M, F\)"):
        result.predict(frame.replace({"M": "male", "F": "female"}))
    assert len(result.predict(frame.replace({"M": "other"}))) == 80

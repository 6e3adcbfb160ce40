"""Runs a case through pycaffe's API and reports what came out.

The same code drives real Caffe, under its own Python 3.7, and pycaffe-lite.
As a script: probes.py CASES.json RESULTS.npz
"""

import json
import sys
from pathlib import Path

import numpy as np


def draw(random, recipe, shape):
    """`recipe` is "normal", "positive", "unit" (0 to 1), or a number of classes."""
    if isinstance(recipe, int):
        return random.randint(0, recipe, shape)
    if recipe == "normal":
        return random.standard_normal(shape)
    return random.uniform(*{"positive": (0.5, 2), "unit": (0, 1)}[recipe], shape)


def parameters(net, diffs=False):
    return {
        f"{name}.{index}" + ".diff" * diffs: (blob.diff if diffs else blob.data).copy()
        for name, blobs in net.params.items()
        for index, blob in enumerate(blobs)
    }


def probe_net(caffe, case):
    """Two forward and backward passes. `values` has recipes for inputs and for layers' blobs."""
    Path("case.prototxt").write_text(case["net"])
    caffe.set_random_seed(case.get("seed", 1))
    state = {"level": case.get("level", 0), "stages": case.get("stages", [])}
    net = caffe.Net("case.prototxt", case.get("phase", 0), **state)
    random, recipes = np.random.RandomState(0), case.get("values", {})
    for name, blobs in net.params.items():
        for blob in blobs if not case.get("keep_fillers") else ():
            blob.data[...] = draw(random, recipes.get(name, "normal"), blob.data.shape)
    for _ in range(2):
        for name in net.inputs:
            blob = net.blobs[name]
            blob.data[...] = draw(random, recipes.get(name, "normal"), blob.data.shape)
        net.forward()
        if case.get("backward", True):
            for name in net.outputs:
                if not net.blob_loss_weights[name]:
                    net.blobs[name].diff[...] = draw(random, "normal", net.blobs[name].diff.shape)
            net.backward()

    results = {**parameters(net), **parameters(net, diffs=True)}
    for name, blob in net.blobs.items():
        results.update({f"blob {name}": blob.data.copy(), f"blob {name}.diff": blob.diff.copy()})
    wiring = [list(net.blobs), list(net.inputs), list(net.outputs), list(net.params)]
    wiring += [[layer.type for layer in net.layers], list(net.top_names.keys())]
    results["wiring"] = np.array(json.dumps(wiring))
    results["loss weights"] = np.array([net.blob_loss_weights[name] for name in net.blobs])
    return results


def probe_solver(caffe, case):
    """Optionally restores, then steps, then optionally snapshots."""
    Path("case.prototxt").write_text(case["net"])
    Path("case_solver.prototxt").write_text('net: "case.prototxt"\n' + case["solver"])
    solver = caffe.get_solver("case_solver.prototxt")
    if "restore" in case:
        solver.restore(case["restore"])
    solver.step(case["steps"])
    if case.get("snapshot"):
        solver.snapshot()
    return {**parameters(solver.net), "iter": np.array(solver.iter)}


def probe(caffe, case):
    return (probe_solver if "solver" in case else probe_net)(caffe, case)


if __name__ == "__main__":
    import caffe

    cases = json.loads(Path(sys.argv[1]).read_text())
    results = {}
    for number, case in enumerate(cases):
        print(json.dumps(case), flush=True)  # If Caffe aborts, the last one is the cause.
        results.update({f"{number}|{key}": value for key, value in probe(caffe, case).items()})
    np.savez_compressed(sys.argv[2], cases=json.dumps(cases), **results)

"""Plays a script of passes and of Python's reads and writes, in pycaffe-lite or in real Caffe."""

import numpy as np


def infer(caffe, case):
    net = caffe.Net(case["model"], caffe.TEST, weights=case["weights"])
    return net.forward(x=np.array(case["x"], np.float32))


def play_files(caffe, case):
    solver = caffe.get_solver(case["solver"])
    solver.net.copy_from(case["weights"])
    return play(caffe, solver, case)


def play(caffe, solver, case):
    """Returns all that the script reads. Its steps are:

    - ("forward" or "backward", start, end), with the names of two layers;
    - ("step", iterations, None), of the solver;
    - ("reshape", blob, shape);
    - ("read" or "write", place, "data" or "diff"), with a blob's name or (layer, index) as place.
    """
    caffe.set_random_seed(1)
    net, random, seen, views = solver.net, np.random.RandomState(case["seed"]), {}, {}
    for number, (action, first, second) in enumerate(case["script"]):
        if action in ("forward", "backward"):
            names = list(net._layer_names)
            # Unlike `forward` and `backward`, these fetch no blob, which would pin its memory.
            getattr(net, "_" + action)(names.index(first), names.index(second))
        elif action == "step":
            solver.step(first)
        elif action == "reshape":
            net.blobs[first].reshape(*second)
            views.clear()
        else:
            is_blob = isinstance(first, str)
            what = f"{first if is_blob else tuple(first)}.{second}"
            if what not in views or not case["keeps_views"]:
                blob = net.blobs[first] if is_blob else net.params[first[0]][first[1]]
                views[what] = getattr(blob, second)
            view = views[what]
            if action == "read":
                seen[f"{what} at step {number}"] = view.copy()
            elif is_blob:
                view[...] = random.standard_normal(view.shape).astype(np.float32)
            else:  # A weight keeps its size and its sign, as a variance must.
                view *= random.uniform(0.5, 1.5, view.shape).astype(np.float32)
    return seen

"""Nets and solvers from messages, NetSpecs and keywords."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import layers as L
from pycaffe_lite.proto import caffe_pb2
from tests.support import assert_close, write

X = np.random.RandomState(0).standard_normal((7, 3)).astype(np.float32)
SLOPES = np.array([1, -2, 3], np.float32)


def regression(name="fit"):
    n = caffe.NetSpec()
    n.x, n.y = L.MemoryData(batch_size=4, channels=3, height=1, width=1, ntop=2)
    n[name] = L.InnerProduct(n.x, num_output=1, bias_term=False)
    n.loss = L.EuclideanLoss(n[name], n.y)
    return n


def test_a_netspec_learns_from_rows_that_make_no_whole_batches():
    solver = caffe.get_solver(regression(), base_lr=0.2, type="Nesterov", momentum=0.5)
    assert isinstance(solver, caffe.NesterovSolver)
    solver.net.set_input_arrays(X, X @ SLOPES)
    solver.step(300)
    assert_close(solver.net.params["fit"][0].data[0], SLOPES, 1e-4)
    assert not list(Path().iterdir())


def test_memory_data_wraps_within_a_batch(backend):
    net = caffe.Net(regression(), caffe.TEST)
    for count in (7, 3):
        net.set_input_arrays(X[:count], np.arange(count))
        for start in range(0, 20, 4):
            batch, rows = net.forward(["x", "y"]), np.arange(start, start + 4) % count
            np.testing.assert_array_equal(batch["y"].ravel(), rows)
            np.testing.assert_array_equal(batch["x"].reshape(4, 3), X[rows])


def test_a_message_is_upgraded_but_not_changed():
    message = caffe_pb2.NetParameter(input=["x"], input_dim=[1, 2, 3, 4])
    settings = caffe_pb2.SolverParameter(net_param=message, lr_policy="fixed", solver_type="ADAM")
    before = str(message), str(settings)
    assert caffe.Net(message, caffe.TEST).blobs["x"].shape == (1, 2, 3, 4)
    assert isinstance(caffe.get_solver(settings, base_lr=1), caffe.AdamSolver)
    assert caffe.AdamSolver(settings).net.inputs == ["x"]
    assert (str(message), str(settings)) == before


def test_keywords_replace_a_files_fields():
    text = 'net: "absent" lr_policy: "multistep" stepvalue: [1, 2] gamma: 0.5 base_lr: 1 display: 3'
    solver = caffe.get_solver(
        write("solver.prototxt", text),
        net=regression(),
        test_net=[regression("other")],
        test_iter=1,
        test_interval=9,
        stepvalue=(5, 6),
        base_lr=np.float32(0.25),
        display=None,
        snapshot_prefix=Path("runs/a"),
        regularization_mode="PROXIMAL",
    )
    p = solver.param
    assert (list(p.stepvalue), solver.lr, p.gamma, p.display) == ([5, 6], 0.25, 0.5, 0)
    assert (Path(p.snapshot_prefix), p.regularization_mode) == (Path("runs/a"), p.PROXIMAL)
    assert [list(net.params) for net in (solver.net, *solver.test_nets)] == [["fit"], ["other"]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"weight_decy": 1}, "no field 'weight_decy'; did you mean 'weight_decay'"),
        ({"max_iter": "many"}, "max_iter cannot be 'many'"),
        ({"base_lr": [1, 2]}, r"base_lr cannot be \[1, 2\]"),
        ({"iter_size": 0}, "iter_size must be at least 1"),
    ],
)
def test_a_bad_keyword_is_named(fields, message):
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.get_solver(regression(), **fields)


def test_netspec_takes_booleans_for_integers():
    top = L.Convolution(pad=True, stride=[np.True_], group=True, bias_term=False)
    p = top.to_proto().layer[0].convolution_param
    assert (list(p.pad), list(p.stride), p.group, p.bias_term) == ([1], [1], 1, False)


def test_a_notebook_shows_a_table_of_layers():
    table = ElementTree.fromstring(caffe.Net(regression("<b>"), caffe.TEST)._repr_html_())
    rows = [[cell.text for cell in row] for row in table.iter("tr")]
    assert rows[2] == ["<b>", "InnerProduct", "x", "<b> (4, 1)", "3"]
    assert (len(rows), rows[-1][-1]) == (5, "3")

import gc

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from tests import strict_device
from tests.support import assert_close, conv, dense, inputs, layer, make_net, randomize, write

CONVNET = (
    "force_backward: true "
    + inputs(x=(2, 3, 6, 6))
    + conv("x", "a", 4)
    + layer("Sigmoid", "a", "a")
    + layer("Scale", "a", "a", "scale_param { filler { value: 2 } }")
    + layer("Pooling", "a", "b", "pooling_param { kernel_size: 2 stride: 2 }")
    + conv("b", "c", 5, "kernel_size: 1")
    + dense("c", "y", 3)
)
X = np.random.RandomState(0).standard_normal((2, 3, 6, 6))


def seeded_convnet():
    caffe.set_random_seed(0)
    return make_net(CONVNET)


def both_ways(net):
    net.forward(x=X)
    net.backward(y=np.ones((2, 3)))


def test_blobs_read_right_whenever_python_first_looks(backend):
    with backends.using(backends.cpu_backend("numpy")):
        both_ways(expected := seeded_convnet())
    for passes_before_looking in range(3):
        net = seeded_convnet()
        for _ in range(passes_before_looking):
            both_ways(net)
        for _ in range(2):
            assert all(
                b.data.flags.c_contiguous and b.diff.flags.writeable for b in net.blobs.values()
            )
            both_ways(net)
        for name, blob in expected.blobs.items():
            assert_close(net.blobs[name].data, blob.data, 1e-5, name)
            assert_close(net.blobs[name].diff, blob.diff, 1e-5, name)


def test_a_kept_array_stays_live_in_both_directions():
    net = seeded_convnet()
    net.forward(x=X)
    kept, first = net.blobs["a"].data, net.blobs["a"].data.copy()
    kept.ravel()[:] = 7
    assert (net.forward(start="b", end="b")["b"] == 7).all()
    net.forward()
    np.testing.assert_array_equal(kept, first)


def test_the_device_can_change_between_passes():
    net = seeded_convnet()
    expected = net.forward(x=X)["y"].copy()
    for other in (Backend(strict_device.xp), backends.cpu_backend("numpy")):
        net.forward(x=X, end="scale")
        net.run_forward(0, 4)
        with backends.using(other):
            assert_close(net.forward(start="c")["y"], expected, 1e-5)


def test_reshaping_the_input_reshapes_the_net(backend):
    net = seeded_convnet()
    pair = net.forward(x=X)["y"].copy()
    net.blobs["x"].reshape(6, 3, 6, 6)
    assert_close(net.forward(x=np.tile(X, (3, 1, 1, 1)))["y"], np.tile(pair, (3, 1)), 1e-5)
    net.blobs["x"].reshape(1, 3, 8, 8)
    with pytest.raises(caffe.CaffeError, match=r"'y' .* has 45 features; the weights take 20"):
        net.forward()


def test_stale_shapes_never_reach_a_kernel():
    net = seeded_convnet()
    net.forward()
    net.blobs["x"].reshape(1, 3, 6, 6)
    with pytest.raises(caffe.CaffeError, match="run forward before backward"):
        net.backward()
    net.params["a"][0].reshape(1, 1)
    with pytest.raises(caffe.CaffeError, match=r"its blobs have shapes \[\(1, 1\)"):
        net.forward()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X[0]}, r"'x' has shape \(2, 3, 6, 6\), but its array has \(3, 6, 6\)"),
        ({"x": X[:, :1]}, "but its array has"),
        ({"z": X}, r"all the inputs \['x'\]"),
        ({"start": "scal"}, "no layer 'scal'; did you mean 'scale'"),
        ({"blobs": ["q"]}, "no blob 'q'"),
    ],
)
def test_bad_arguments_to_forward(arguments, message):
    with pytest.raises(caffe.CaffeError, match=message):
        seeded_convnet().forward(**arguments)


@pytest.mark.parametrize("weight", [1, 3])
def test_a_loss_that_is_read_again_keeps_its_weight(weight):
    explicit = f"loss_weight: {weight}" * (weight != 1)
    net = make_net(
        "force_backward: true "
        + inputs(x=(1, 1), t=(1, 1))
        + layer("EuclideanLoss", "x t", "loss", explicit)
        + layer("ReLU", "loss", "again", "loss_weight: 10")
    )
    net.blobs["x"].data[...] = 2
    assert net.run_forward() == (weight + 10) * 2
    assert net.backward()["x"] == (weight + 10) * 2


def test_a_loss_on_an_in_place_top_survives_backward():
    net = make_net(
        inputs(x=(1, 2)) + dense("x", "a", 2) + layer("TanH", "a", "a", "loss_weight: 2")
    )
    for _ in range(2):
        assert net.run_forward() == pytest.approx(2 * net.blobs["a"].data.sum())
        net.backward()


def test_an_in_place_layer_leaves_the_other_tops_of_a_split_alone(backend):
    net = make_net(inputs(x=(2,)) + layer("Split", "x", "a b") + layer("ReLU", "a", "a"))
    found = net.forward(x=[-1, 1])
    assert (found["a"].tolist(), found["b"].tolist()) == ([0, 1], [-1, 1])


def test_propagate_down_stops_a_gradient_in_place_too():
    net = make_net(
        "force_backward: false "
        + inputs(x=(2, 2), t=(2, 2))
        + dense("x", "h", 2)
        + layer("Split", "h", "a b")
        + layer("TanH", "a", "a", "propagate_down: false")
        + layer("EuclideanLoss", "a b", "loss")
    )
    randomize([net.blobs["x"]])
    net.forward()
    net.backward()
    assert_close(net.blobs["h"].diff, (net.blobs["b"].data - net.blobs["a"].data) / 2, 1e-6)


def test_both_ways_to_call_net():
    (source := seeded_convnet()).save("w.caffemodel")
    for net in (
        caffe.Net("net.prototxt", "w.caffemodel", caffe.TEST),
        caffe.Net("net.prototxt", caffe.TEST, weights="w.caffemodel"),
    ):
        assert net.phase == caffe.TEST
        np.testing.assert_array_equal(net.params["y"][0].data, source.params["y"][0].data)
    with pytest.raises(caffe.CaffeError, match="needs a phase"):
        caffe.Net("net.prototxt", "w.caffemodel")


def test_blobs_in_the_definition_replace_the_filler():
    blobs = "blobs { shape { dim: [1, 2] } data: [2, 3] } blobs { shape { dim: 1 } data: 4 }"
    assert make_net(inputs(x=(1, 2)) + dense("x", "y", 1, blobs)).forward(x=[[1, 10]])["y"] == 36


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (layer("Relu", "x", "y"), "'y' has the unknown type 'Relu'; did you mean 'ReLU'"),
        (layer("ReLU", "label1", "y"), "its bottom 'label1'; did you mean 'label'"),
        (layer("ReLU", "x", "label"), "already makes top 'label'"),
        (layer("TanH", "x", "y") + layer("ReLU", "x", "x"), "overwrites 'x', which layer 'y'"),
        (dense("x", "x", 3), r"cannot work in place, since it turns \(2, 2\) into \(2, 3\)"),
        (dense("x", "a", 2, name="n") + dense("a", "b", 2, name="n"), "has the same name"),
        (layer("ReLU", "x", "y", "include { phase: TEST } exclude { phase: TEST }"), "not both"),
        (layer("ReLU", "x", "y", "loss_weight: [1, 2]"), "2 loss weights for 1 tops"),
        (layer("ReLU", "x", "y", "propagate_down: [true, true]"), "once for each bottom"),
        (layer("ReLU", "x", "y", "param { }"), "1 param blocks, but 0 blobs"),
        (dense("x", "a", 1) + layer("SoftmaxWithLoss", "x a", "l"), "no gradient can flow to 'a'"),
        (
            dense("x", "a", 2, 'param { name: "w" }') + dense("a", "b", 3, 'param { name: "w" }'),
            r"shared param 'w' has shape \(3, 2\) here, but \(2, 2\) in layer 'a'",
        ),
        (
            dense("x", "a", 2, 'param { name: "w" lr_mult: 1 }')
            + dense("a", "b", 2, 'param { name: "w" lr_mult: 2 }'),
            "another lr_mult",
        ),
        (dense("x", "y", 2**31), "more than the 2,147,483,647 elements"),
    ],
)
def test_bad_wiring(text, message):
    with pytest.raises(caffe.CaffeError, match=f"^net.prototxt: .*{message}"):
        make_net(inputs(x=(2, 2), label=(2,)) + text)


def test_an_empty_net_is_refused():
    with pytest.raises(caffe.CaffeError, match="no layers"):
        caffe.Net(write("empty.prototxt", "# nothing"), caffe.TEST)


def test_building_leaves_the_garbage_collector_as_it_was():
    before = gc.get_threshold()
    make_net(inputs(x=(1, 2)))
    with pytest.raises(caffe.CaffeError, match="no earlier layer"):
        make_net(layer("ReLU", "x", "y"))
    assert gc.get_threshold() == before

"""Image lists in which no line has a label."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.data.samples import image_data, write_image_list
from tests.support import dense, layer, make_net, write

NET = image_data() + dense("data", "fc", 2)
ON_LABELS = layer("Power", "label", "target") + layer("SoftmaxWithLoss", "fc target", "loss")


@pytest.fixture
def images():
    write_image_list()
    write("list.txt", "0.png 1\n1.png 1\n2.png 1\n")
    labelled = make_net(image_data()).forward()["data"].copy()
    write("list.txt", "0.png\n1.png\n2.png\n")
    return labelled


@pytest.mark.parametrize(
    ("rest", "phase"),
    [(ON_LABELS, caffe.TEST), (layer("Reduction", "fc", "sum", "loss_weight: 1"), caffe.TRAIN)],
)
def test_it_loads_if_nothing_learns_from_the_labels(images, rest, phase):
    batch = make_net(NET + rest, phase).forward(["data", "label"])
    np.testing.assert_array_equal(batch["data"], images)
    assert batch["label"].tolist() == [0, 0, 0]


def test_training_on_its_labels_is_refused(images):
    reason = "would learn from made-up values: no line of list.txt ends in a label"
    with pytest.raises(caffe.CaffeError, match=reason):
        make_net(NET + ON_LABELS)
    (problem,) = caffe.check("net.prototxt", phase=caffe.TRAIN).problems
    assert reason in problem.message

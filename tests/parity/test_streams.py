"""What becomes of a recurrent layer's state when the number of streams changes."""

import pytest

import pycaffe_lite as caffe
from tests.parity.building import one_layer
from tests.parity.stream_probes import changing_batches
from tests.support import assert_close, write


@pytest.mark.parametrize("kind", ["RNN", "LSTM"])
def test_a_changing_batch_size(kind, real_caffe):
    shapes = {"x": (2, 3, 4), "cont": (2, 3), "static": (3, 2)}
    write("net.prototxt", one_layer(kind, "recurrent_param { num_output: 5 }", **shapes)["net"])
    case = {"file": "net.prototxt", "batches": [3, 3, 2, 1, 3, 5, 5, 4]}
    (expected,) = real_caffe.call(changing_batches, [case])
    for name, found in changing_batches(caffe, case).items():
        assert_close(found, expected[name], 1e-4, name)

"""C3D and video-caffe: their layers, and the files of C3D's version 1.0."""

from itertools import product
from math import prod
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.data.mean import read_mean
from pycaffe_lite.errors import CaffeError, FileError, WeightsError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net
from tests.forks import built_forks, test_exports, test_layers
from tests.forks.cases import Case
from tests.forks.runtimes import results_of
from tests.support import XAVIER, assert_close, inputs, layer, make_net, randomize, write

CLIP = (2, 4, 5, 7, 6)


def over_windows(reduce, x, size, kernel, stride, pad, fill=0):
    """`reduce` gets each window of the padded input, cut off where that ends."""
    x = np.pad(x, [(0, 0), (0, 0), *zip(pad, pad, strict=True)], constant_values=fill)
    spans = [
        [slice(i * s, i * s + k) for i in range(n)]
        for n, k, s in zip(size, kernel, stride, strict=True)
    ]
    cells = [reduce(x[(..., *at)].reshape(*x.shape[:2], -1)) for at in product(*spans)]
    return np.stack(cells, -1).reshape(len(x), -1, *size)


def pooled(method, *geometry):
    reduce, fill = {"MAX": (np.max, -np.inf), "AVE": (np.mean, 0)}[method]
    return lambda x: over_windows(lambda cell: reduce(cell, 2), x, *geometry, fill)


def convolved(groups, size, stride, pad):
    def formula(x, w, b):
        filters = w.reshape(groups, len(w) // groups, -1)

        def weigh(cell):
            sums = np.einsum("ngi,goi->ngo", cell.reshape(len(x), groups, -1), filters)
            return sums.reshape(len(x), -1) + b.ravel()

        return over_windows(weigh, x, size, w.shape[2:], stride, pad)

    return formula


def shapes(kernel, stride, pad):
    given = {"kernel": kernel, "stride": stride, "pad": pad}
    return " ".join(f"{name}_shape {{ dim: {list(dim)} }}" for name, dim in given.items())


def nd_pooling(method, shape, size, *window):
    settings = f"pooling_param {{ pool: {method} {shapes(*window)} }}"
    return Case("NdPooling", settings, pooled(method, size, *window), {"x": shape})


def nd_convolution(groups, shape, size, kernel, *steps):
    settings = f"convolution_param {{ num_output: 6 group: {groups} {shapes(kernel, *steps)} }}"
    return Case("NdConvolution", settings, convolved(groups, size, *steps), {"x": shape})


CASES = [
    nd_convolution(2, CLIP, (3, 7, 1), (3, 1, 6), (2, 1, 1), (1, 0, 0)),
    nd_convolution(1, (2, 4, 7, 6), (3, 7), (3, 2), (2, 1), (0, 1)),
    nd_pooling("MAX", CLIP, (3, 4, 3), (2, 3, 2), (2, 2, 2), (0, 1, 0)),
    nd_pooling("MAX", (2, 3, 7), (4,), (2,), (2,), (1,)),
    nd_pooling("AVE", CLIP, (3, 6, 2), (3, 2, 3), (2, 1, 3), (1, 0, 0)),
    nd_pooling("AVE", (2, 4, 6, 4), (3, 2), (2, 2), (2, 2), (0, 0)),
    Case(
        "NdPooling",
        "pooling_param { pool: AVE global_pooling: true kernel_shape { dim: [1, 1, 1] } }",
        lambda x: x.mean((2, 3, 4), keepdims=True),
        {"x": CLIP},
    ),
    Case(
        "Convolution3D",
        "convolution3d_param { num_output: 3 kernel_size: 3 kernel_depth: 2 temporal_pad: 1 }",
        convolved(1, (6, 5, 4), (1, 1, 1), (1, 0, 0)),
        {"x": CLIP},
    ),
    Case(
        "Pooling3D",
        "pooling3d_param { pool: AVE kernel_size: 3 kernel_depth: 2 stride: 2 pad: 1 "
        "temporal_stride: 2 }",
        pooled("AVE", (3, 4, 4), (2, 3, 3), (2, 2, 2), (0, 1, 1)),
        {"x": CLIP},
    ),
]


@pytest.mark.parametrize("run", built_forks.VIDEO, ids=str)
def test_c3ds_own_numbers(run, backend):
    run.assert_matches_fork()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_formula_and_gradients(case, backend):
    test_layers.test_formula(case, backend)
    test_layers.test_gradients_are_finite_differences_in_float64(case, backend)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("dynamic", [None, False])
def test_export(case, dynamic):
    test_exports.test_formula(case, dynamic)


def test_only_the_first_of_equal_maxima_gets_the_gradient(backend):
    text = layer("Pooling3D", "x", "y", "pooling3d_param { kernel_size: 2 kernel_depth: 2 }")
    net = make_net("force_backward: true " + inputs(x=(1, 1, 2, 2, 2)) + text)
    net.forward(x=np.reshape([0, 0, 0, 1, 1, 0, 1, 1], (1, 1, 2, 2, 2)))
    dx = net.backward(y=np.ones((1,) * 5))["x"]
    assert dx.ravel().tolist() == [0, 0, 0, 1, 0, 0, 0, 0]


OLD_NET = f"""input: "x" input_dim: [2, 3, 4, 6, 5]
layers {{ name: "conv" type: CONVOLUTION3D bottom: "x" top: "a" blobs_lr: [1, 2]
  convolution_param {{ num_output: 2 kernel_size: 3 kernel_depth: 2 stride: 2 pad: 1
    temporal_pad: 1 {XAVIER} }} }}
layers {{ name: "pool" type: POOLING3D bottom: "a" top: "b"
  pooling_param {{ kernel_size: 2 kernel_depth: 3 stride: 2 temporal_stride: 2 }} }}
"""
DENSE = """layers { name: "fc" type: INNER_PRODUCT bottom: "b" top: "y"
  inner_product_param { num_output: 3 } }"""


def old_formula(x, w, b):
    a = convolved(1, (5, 3, 3), (1, 2, 2), (1, 1, 1))(x, w, b)
    return pooled("MAX", (2, 2, 2), (3, 2, 2), (2, 2, 2), (0, 0, 0))(a)


def varint(n):
    return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + varint(n // 128)


def wire(*fields):
    """A message from pairs of a field's number and its value, a whole number or bytes."""
    return b"".join(
        varint(8 * at) + varint(x)
        if isinstance(x, int)
        else varint(8 * at + 2) + varint(len(x)) + x
        for at, x in fields
    )


def old_blob(array):
    sizes = (1,) * (5 - array.ndim) + array.shape
    return wire(*enumerate(sizes, 1), (6, array.astype("<f4").tobytes()))


@pytest.fixture
def old_weights():
    """Writes the weights of OLD_NET and DENSE with version 1.0's numbers, and returns them."""
    random = np.random.RandomState(0)
    arrays = [random.standard_normal(shape) for shape in [(2, 3, 2, 3, 3), 2, (3, 16), 3]]
    blobs = [(6, old_blob(array)) for array in arrays]
    convolution = wire((1, 2), (3, 1), (4, 3), (6, 2), (7, 2), (9, wire((1, b"xavier"))), (12, 1))
    layers = [
        wire((2, b"x"), (3, b"a"), (4, b"conv"), (5, 30), *blobs[:2], (10, convolution)),
        wire(
            (2, b"a"), (3, b"b"), (4, b"pool"), (5, 31), (19, wire((2, 2), (3, 2), (5, 3), (6, 2)))
        ),
        wire((2, b"b"), (3, b"y"), (4, b"fc"), (5, 14), *blobs[2:], (17, wire((1, 3)))),
    ]
    Path("weights").write_bytes(wire(*((2, each) for each in layers)))
    return arrays


def test_version_1_0_loads_runs_and_exports(old_weights):
    net = caffe.Net(write("old", OLD_NET + DENSE), caffe.TEST, weights="weights")
    randomize([net.blobs["x"]])
    x, (w, b, rows, shifts) = net.blobs["x"].data, old_weights
    expected = old_formula(x, w, b).reshape(2, -1) @ rows.T + shifts
    assert_close(net.forward()["y"], expected, 1e-5)
    assert not any("ignored" in note.message for note in caffe.check("old").notes)

    for model in (["--model", "old"], ["--shape", "x=2,3,4,6,5"]):
        assert main(["export", *model, "--weights", "weights", "--output", "net.onnx"]) == 0
        for runtime, found in results_of(net, {"x": x}).items():
            assert_close(found["y"], expected, 1e-5, runtime)
        Path("net.onnx").unlink()


def test_old_weights_of_another_shape_or_cut_short_are_refused(old_weights):
    with pytest.raises(WeightsError, match=r"has \(1, 1, 1, 3, 16\)"):
        caffe.Net(write("old", OLD_NET + DENSE.replace("3", "4")), caffe.TEST, weights="weights")
    Path("mean").write_bytes(wire(*enumerate([1, 3, 2, 4, 5], 1), (6, bytes(8))))
    with pytest.raises(FileError, match=r"mean: a blob of shape \(1, 3, 2, 4, 5\) holds 2 values"):
        read_mean("mean")


def test_an_old_mean():
    mean = np.arange(prod(shape := (3, 2, 4, 5))).reshape(shape)
    Path("mean").write_bytes(old_blob(mean))
    np.testing.assert_array_equal(read_mean("mean"), mean)
    blob = pb.BlobProto.FromString(old_blob(mean))
    np.testing.assert_array_equal(caffe.io.blobproto_to_array(blob), mean[None])


def test_one_export_takes_clips_of_any_size():
    net = caffe.Net(write("old", OLD_NET), caffe.TEST)
    caffe.export_onnx(net, "net.onnx", dynamic=True)
    for shape in [(1, 3, 7, 9, 4), (3, 3, 2, 12, 11)]:
        net.blobs["x"].reshape(*shape)
        randomize([net.blobs["x"]])
        for runtime, found in results_of(net, {"x": net.blobs["x"].data}).items():
            assert_close(found["b"], net.forward()["b"], 1e-5, runtime)


def test_inputs_have_five_sizes_only_beside_c3ds_layers():
    sizes = f'input: ["x", "y"] input_dim: {list(range(1, 11))}'
    for kind, second in (("POOLING3D", [6, 7, 8, 9, 10]), ("POOLING", [5, 6, 7, 8])):
        net = read_net(write("old", f"{sizes} layers {{ type: {kind} }}"))
        assert net.layer[0].input_param.shape[1].dim == second


def test_a_3d_bias_counts_as_no_weight():
    [summary] = caffe.check(write("old", OLD_NET)).nets
    assert summary.layers[1].multiply_adds == prod((2, 2, 5, 3, 3)) * prod((3, 2, 3, 3))


CUBE, WINDOW = "kernel_shape { dim: [2, 2, 2] }", "kernel_size: 2 kernel_depth: 2"


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (
            "Convolution3D",
            "convolution3d_param { num_output: 1 kernel_size: 2 }",
            "depth is missing",
        ),
        ("Pooling3D", f"pooling3d_param {{ {WINDOW} pad: 1 }}", "only AVE pooling takes a pad"),
        ("Pooling3D", f"pooling3d_param {{ {WINDOW} pool: STOCHASTIC }}", "MAX or AVE only"),
        ("Pooling3D", f"pooling3d_param {{ {WINDOW} temporal_stride: 0 }}", "must be above 0"),
        ("Pooling3D", f"pooling3d_param {{ {WINDOW} pool: AVE pad: 1 stride: 2 }}", "lies outside"),
        ("NdPooling", "pooling_param { kernel_size: 2 }", "kernel_shape is missing"),
        ("NdPooling", f"pooling_param {{ {CUBE} pad_shape {{ dim: 1 }} }}", "1 values for 3"),
        ("NdPooling", f"pooling_param {{ {CUBE} pad_shape {{ dim: [0, 0, -1] }} }}", "from 0 to"),
        (
            "NdPooling",
            f"pooling_param {{ pool: AVE {shapes([2] * 3, [2] * 3, [0] * 3)} }}",
            "cuDNN",
        ),
        ("Convolution", f"convolution_param {{ {WINDOW} }}", "setting of CONVOLUTION3D only"),
        ("Pooling", f"pooling_param {{ {CUBE} }}", "kernel_shape is a setting of NdPooling only"),
    ],
)
def test_refusals(kind, settings, message):
    with pytest.raises(CaffeError, match=f"'y'.*{message}"):
        make_net(inputs(x=CLIP) + layer(kind, "x", "y", settings))


def test_an_old_layer_refuses_settings_that_c3d_lacks():
    with pytest.raises(FileError, match=r"'conv'.* takes no such dilation"):
        read_net(write("old", OLD_NET.replace("pad: 1", "dilation: 2", 1)))


def test_video_caffes_deploy_net(zoo):
    report = caffe.check(zoo / "c3d_video_caffe/c3d_ucf101_deploy.prototxt")
    assert not report.problems
    tops = {name: shape for x in report.nets[0].layers for name, shape in x.tops.items()}
    assert (tops["pool5"], tops["prob"]) == ((1, 256, 1, 4, 4), (1, 101))

import caffe
import numpy as np
from caffe import params as P
from caffe.coord_map import coord_map_from_to, crop
from caffe.proto import caffe_pb2

from common import L, given, see


def see_message(name, message):
    see(name, message.SerializeToString().hex())


n = caffe.NetSpec()
n.data, n.label = L.Data(
    source="db",
    backend=P.Data.LMDB,
    ntop=2,
    include=dict(phase=caffe.TEST),
    transform_param=dict(mean_value=[1, 2.5], mirror=True),
)
multipliers = [dict(lr_mult=1), dict(name="shared", decay_mult=0)]
n["a/b"] = L.Convolution(n.data, kernel_size=[3, 5], pad=1, num_output=4, param=multipliers)
n.relu = L.ReLU(L.BatchNorm(n["a/b"], in_place=True), in_place=True)
n.pool = L.Pooling(n.relu, pool=P.Pooling.AVE, kernel_size=2, stride=2, name="renamed")
left, right = L.Slice(L.ReLU(n.pool), ntop=2, slice_point=1)
n.sum = L.Eltwise(L.TanH(right), L.TanH(left), operation=P.Eltwise.PROD)
n.quiet = L.Silence(n.label, ntop=0)
n.loss = L.SoftmaxWithLoss(n.sum, n.label, loss_param=dict(ignore_label=255), loss_weight=2)
see_message("named", n.to_proto())
see_message("unnamed", caffe.to_proto(n.sum, n.loss))
see_message("one top", n.pool.to_proto())
see_message("nested", n.to_proto().layer[1].convolution_param)
see("names", list(n.tops))
see("enums", [caffe_pb2.TEST, caffe_pb2.Phase.Name(0), caffe_pb2.Phase.Value("TEST")])

for kernel, stride, pad, dilation in ((3, 1, 10, 1), (5, 2, 8, 1), (3, 2, 9, 2)):
    data = given(1, 1, 40, 40)
    x = L.Convolution(data, kernel_size=kernel, stride=stride, pad=pad, dilation=dilation)
    x = L.Pooling(L.ReLU(x), kernel_size=2, stride=2)
    window = dict(kernel_size=4 * stride - (stride - 1), stride=2 * stride)
    x = L.Deconvolution(x, convolution_param=window)
    see(f"map {kernel} {stride}", np.hstack(coord_map_from_to(x, data)))
    see(f"inverse {kernel} {stride}", np.hstack(coord_map_from_to(data, x)))
    see_message(f"crop {kernel} {stride}", crop(x, data).to_proto())

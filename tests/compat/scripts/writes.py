"""Every way of writing to a blob, in a net whose blobs the tuned kernels would reorder."""

from common import L, build, caffe, given, random, see, see_net


def through_data(blob, kept, values):
    blob.data[...] = values


def through_flat(blob, kept, values):
    blob.data.flat = values.flat


def through_ravel(blob, kept, values):
    blob.data.ravel()[:] = values.ravel()


def through_kept(blob, kept, values):
    kept.reshape(-1)[:] = values.ravel()


n = caffe.NetSpec()
n.data = given(2, 3, 8, 7)
n.a = L.Convolution(n.data, num_output=16, kernel_size=3, pad=1)
n.squash = L.TanH(n.a, in_place=True)
n.b = L.Convolution(n.squash, num_output=16, kernel_size=3, pad=1)
n.scale = L.Scale(n.b, bias_term=True, in_place=True)
n.relu = L.ReLU(n.scale, in_place=True)
n.sum = L.Eltwise(n.relu, n.squash)
n.pool = L.Pooling(n.sum, kernel_size=2, stride=2)
n.c = L.Convolution(n.pool, num_output=4, kernel_size=1)
n.flat = L.Flatten(n.c)

for way in (through_data, through_flat, through_ravel, through_kept):
    for name, start in (("data", None), ("a", "squash"), ("b", "scale"), ("pool", "c")):
        net = build(n)
        targets = [net.blobs[name], net.params["c"][0]]
        kept = [blob.data if way is through_kept else None for blob in targets]
        net.forward(data=random.randn(2, 3, 8, 7))
        for blob, array in zip(targets, kept):
            way(blob, array, random.randn(*blob.shape))
        net.forward(start=start)
        see_net(f"{way.__name__} {name}", net)
        if way is through_kept:
            see(f"kept {name}", kept[0])

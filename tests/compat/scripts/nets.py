import gc

import caffe
import numpy as np

from common import L, build, given, random, see, see_net, small_net

n = small_net(given(3, 2, 6, 6))
n.side = L.Reduction(n.pool, axis=1, loss_weight=0.5)
net = build(n)
for name in ("_layer_names", "_blob_names", "_blob_loss_weights", "_inputs", "_outputs"):
    see(name, list(getattr(net, name)))
see("ids", str([(list(net._bottom_ids(i)), list(net._top_ids(i))) for i in range(len(net.layers))]))
see("wiring", str([net.inputs, net.outputs, net.top_names, net.bottom_names]))
see("weights", str(net.blob_loss_weights))
see("types", [(name, layer.type) for name, layer in net.layer_dict.items()])
see("sizes", [[b.num, b.channels, b.height, b.width, b.count] for b in net._blobs])

calls = []
for moment in ("before_forward", "after_forward", "before_backward", "after_backward"):
    getattr(net, moment)(lambda layer, moment=moment: calls.append((moment, layer)))
see("forward", net.forward(["pool"], data=random.randn(3, 2, 6, 6)))
see("backward", net.backward(["conv"], prob=random.randn(3, 4), side=np.full(3, 0.5)))
see("calls", calls)
see_net("whole", net)

net.blobs["conv"].data[...] = random.randn(3, 5, 6, 6)
see("part forward", net.forward(start="relu", end="fc"))
net.clear_param_diffs()
net.blobs["fc"].diff[...] = 1
see("part backward", net.backward(start="fc", end="fc"))
see("loss", net._forward(0, len(net.layers) - 1))
net._backward(len(net.layers) - 1, 2)
see_net("parts", net)

plain = build(small_net(given(3, 2, 6, 6)), name="plain.prototxt")
items = random.randn(7, 2, 6, 6)
see("all", plain.forward_all(["pool"], data=items))
values, gradients = plain.forward_backward_all(data=items, prob=random.randn(7, 4))
see("all values", values)
see("all gradients", gradients)

plain.save("plain.caffemodel")
plain.save_hdf5("plain.h5")
plain.blobs["data"].reshape(2, 2, 5, 5)
plain.reshape()
see("reshaped", str([tuple(blob.shape) for blob in plain.blobs.values()]))
others = [caffe.Net("plain.prototxt", caffe.TEST) for _ in range(3)]
others[0].copy_from("plain.caffemodel")
others[1].load_hdf5("plain.h5")
others[2].share_with(plain)
others.append(caffe.Net("plain.prototxt", "plain.caffemodel", caffe.TEST))
plain.params["conv"][0].data[1] = 0
see("loaded", [other.forward(data=items[:3])["prob"] for other in others])

array, blob = plain.params["fc"][0].data, plain.blobs["conv"]
del plain, others
gc.collect()
see("orphans", {"array": array, "shape": blob.data.shape})

drawn = []
for seed in (3, 4, 3):
    caffe.set_random_seed(seed)
    n = caffe.NetSpec()
    n.noise = L.DummyData(shape=dict(dim=[9]), data_filler=dict(type="uniform"))
    drawn.append(build(n).forward()["noise"].copy())
see("seeded", drawn)

timer = caffe.Timer()
timer.start()
timer.stop()
see("process", [timer.ms >= 0, caffe.has_nccl(), caffe.solver_count(), caffe.solver_rank()])

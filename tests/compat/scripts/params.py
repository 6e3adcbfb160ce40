"""What a script may do to a layer's list of parameters."""

import numpy as np

from common import L, build, caffe, given, random, randomize, see, see_net, write

n = caffe.NetSpec()
n.data, n.cont = given(2, 3, 6, 6), given(2, 4)
n.conv = L.Convolution(n.data, num_output=4, kernel_size=3)
n.norm = L.BatchNorm(n.conv, use_global_stats=False)
n.scale = L.Scale(n.norm, bias_term=True, in_place=True)
n.prelu = L.PReLU(n.scale)
n.up = L.Deconvolution(n.prelu, convolution_param=dict(num_output=4, kernel_size=2))
n.bias = L.Bias(n.up)
n.rnn = L.RNN(n.bias, n.cont, recurrent_param=dict(num_output=3))
n.fc = L.InnerProduct(n.rnn, num_output=12, transpose=True)
n.fc2 = L.InnerProduct(n.fc, num_output=12)
n.fc3 = L.InnerProduct(n.fc2, num_output=12)
LEARNED = ["conv", "scale", "prelu", "up", "bias", "fc", "fc2", "fc3"]
X, DY = random.randn(2, 3, 6, 6), random.randn(2, 12)


def run(name, net):
    net.clear_param_diffs()
    see(name, net.forward(data=X, cont=np.zeros((2, 4))))
    see(f"{name} gradient", net.backward(fc3=DY)["data"])
    for layer in ("conv", "scale", "fc", "fc2"):
        see(f"{name} {layer} gradient", net.params[layer][0].diff)


net, other = build(n), build(n)
run("before", net)
for layer in LEARNED:
    # Caffe goes on using a Scale's old bias, and a recurrent layer's old blobs.
    for i, blob in enumerate(list(other.params[layer])[: 1 if layer == "scale" else 2]):
        net.params[layer][i] = blob
    run(f"replaced {layer}", net)
other.params["fc"][0].data[...] *= 2
run("written through the other", net)
net.save("replaced.caffemodel")
run("saved", caffe.Net("net.prototxt", caffe.TEST, weights="replaced.caffemodel"))

net = build(n)
first, second = net.params["fc2"], net.layers[list(net._layer_names).index("fc3")].blobs
first[0], second[0] = second[0], first[0]
run("swapped", net)
kept, first[-1] = first[-1], other.params["fc2"][1]
run("lent", net)
first[-1] = kept
run("given back", net)
first[:] = list(other.params["fc3"])
run("slice", net)
net.params["conv"][1].reshape(1, 1, 1, 4)
net.params["fc"][0].reshape(12, 4, 3)
see("reshaped", net.forward())
first.add_blob(2, 3)
first.append(kept)
see("added", net.forward())
see("count", len(first))
del first[2:]
see("deleted", net.forward())
for name, mistake in (("array", X), ("none", 3)):
    try:
        first[0] = mistake
    except TypeError:
        see(f"refused {name}", True)

n = caffe.NetSpec()
n.data, n.label = given(4, 3), given(4, 3)
n.a = L.InnerProduct(n.data, num_output=3)
n.b = L.InnerProduct(n.a, num_output=3)
n.loss = L.EuclideanLoss(n.b, n.label)
write("tied.prototxt", n.to_proto())
settings = 'net: "tied.prototxt" base_lr: 0.1 momentum: 0.9 lr_policy: "fixed" solver_mode: CPU'
solver = caffe.get_solver(write("solver.prototxt", settings + " test_iter: 1 test_interval: 1"))
randomize(solver.net)
for name in ("data", "label"):
    solver.net.blobs[name].data[...] = solver.test_nets[0].blobs[name].data[...] = random.rand(4, 3)
own = solver.net.params["b"][0]
for name, blob in (("tied", solver.net.params["a"][0]), ("untied", own)):
    solver.net.params["b"][0] = blob
    solver.step(3)
    see_net(name, solver.net)
    see(f"{name} test", solver.test_nets[0].blobs["loss"].data)

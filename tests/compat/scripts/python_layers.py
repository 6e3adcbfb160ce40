import caffe

import own_layers
from common import L, randomize, see, see_net, write


def own(layer, *bottoms, **settings):
    return L.Python(*bottoms, module="own_layers", layer=layer, **settings)


n = caffe.NetSpec()
n.x = own("Source")
n.fc = L.InnerProduct(n.x, num_output=4)
n.squash = L.Sigmoid(n.fc)
n.halve = own("HalveGradient", n.squash, in_place=True)
n.gain = own("Gain", n.halve, param_str="1.5", param=dict(lr_mult=2))
n.relu = L.ReLU(n.gain, in_place=True, negative_slope=0.5)
n.loss = own("SquareLoss", n.relu, loss_weight=3)
write("net.prototxt", n.to_proto())
settings = 'net: "net.prototxt" lr_policy: "fixed" base_lr: 0.1 test_iter: 1 test_interval: 2'
solver = caffe.SGDSolver(write("solver.prototxt", settings + ' snapshot_prefix: "own"'))
see("initial", solver.net.params["gain"][0].data)
randomize(solver.net)
solver.step(3)
solver.snapshot()
solver.step(1)
solver.restore("own_iter_3.solverstate")
see_net("train", solver.net)
see_net("test", solver.test_nets[0])
source = solver.net.layers[0]
see("source", [isinstance(source, own_layers.Source), source.type, source.name, *source.calls])

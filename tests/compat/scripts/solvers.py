import gc

import caffe
import numpy as np

from common import L, random, randomize, see, see_net, write

n = caffe.NetSpec()
n.data, n.label = L.MemoryData(batch_size=4, channels=2, height=3, width=3, ntop=2)
n.fc = L.InnerProduct(n.data, num_output=3)
n.loss = L.SoftmaxWithLoss(n.fc, n.label)
write("net.prototxt", n.to_proto())
data, labels = random.randn(12, 2, 3, 3).astype("f"), random.randint(3, size=12).astype("f")

for kind in ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"):
    settings = caffe.proto.caffe_pb2.SolverParameter(
        net="net.prototxt", base_lr=0.05, lr_policy="fixed", max_iter=9, snapshot_prefix=kind
    )
    settings.momentum = 0 if kind in ("AdaGrad", "RMSProp") else 0.9
    solver = getattr(caffe, kind + "Solver")(write("solver.prototxt", settings))
    randomize(solver.net).set_input_arrays(data, labels)
    calls = []

    def halve_gradients(solver=solver, calls=calls):
        calls.append(-solver.iter)
        solver.net.params["fc"][0].diff[...] /= 2

    solver.add_callback(lambda s=solver, calls=calls: calls.append(s.iter), halve_gradients)
    solver.step(3)
    solver.snapshot()
    see_net(kind, solver.net)
    see(kind + " counts", [*calls, solver.iter, solver.param.max_iter, solver.param.display])

    settings.type = kind
    resumed = caffe.get_solver(write("solver.prototxt", settings))
    resumed.net.set_input_arrays(data, labels)
    resumed.restore(kind + "_iter_3.solverstate")
    follower = caffe.Net("net.prototxt", caffe.TEST)
    resumed.share_weights(follower)
    resumed.solve()
    net = resumed.net
    del resumed
    gc.collect()
    see(kind + " solved", np.array([x.params["fc"][0].data for x in (net, follower)]))

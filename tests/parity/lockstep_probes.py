"""Training in step with real Caffe, which runs this file and streams its run to stdout.

Left alone, two runs part: one ReLU that rounds to the other side of 0 grows, in 50 steps, to a
percent of the loss, even between two of Caffe's own runs on different BLAS kernels. So the follower
starts each update from the leader's weights, and is scored on the result of that update.

Usage: lockstep_probes.py SOLVER STEPS
"""

import sys

import numpy as np


def _weights(net):
    return [blob.data for name in sorted(net.params) for blob in net.params[name]]


def _outputs(net):
    return np.array([net.blobs[name].data for name in sorted(net.outputs)], np.float32)


def lead(solver, steps, stream):
    def send(arrays):
        stream.writelines(array.tobytes() for array in arrays)

    send(_weights(solver.net))
    for _ in range(steps):
        send(_weights(solver.net))
        solver.step(1)
        send([_outputs(solver.net)])


def follow(solver, scorer, steps, stream):
    """Its own outputs and the leader's, each (outputs, steps). `scorer` is a twin of its net."""

    def receive(arrays):
        for array in arrays:
            assert stream.readinto(array) == array.nbytes, "the leader stopped early"

    receive(_weights(solver.net))
    scorer.share_with(solver.net)
    own, led = np.empty((2, steps, len(solver.net.outputs)), np.float32)
    for step in range(steps):
        scorer.forward()
        own[step] = _outputs(scorer)
        receive(_weights(solver.net))
        solver.step(1)
        receive([led[step]])
    assert not stream.read(1), "the leader has more weights or outputs"
    return own.T, led.T


if __name__ == "__main__":
    import caffe

    lead(caffe.get_solver(sys.argv[1]), int(sys.argv[2]), sys.stdout.buffer)

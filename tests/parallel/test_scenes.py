"""Augmented samples among ranks."""

import numpy as np

import pycaffe_lite as caffe
from tests.forks.scenes import AUGMENTED, SAMPLER, annotated, write_scenes
from tests.parallel.jobs import on_ranks
from tests.support import write


def read_two_batches():
    net = caffe.get_solver("solver.prototxt").net
    return np.concatenate([net.forward()["data"].copy() for _ in range(2)])


def test_ranks_take_turns_at_the_samples_that_one_process_would_make():
    write_scenes()
    write("solver.prototxt", 'net: "net.prototxt" lr_policy: "fixed" random_seed: 3')
    write("net.prototxt", annotated(AUGMENTED, SAMPLER, batch=6))
    alone = read_two_batches()
    write("net.prototxt", annotated(AUGMENTED, SAMPLER, batch=3))
    first, second = on_ranks(2, read_two_batches)
    assert (first == alone[::2]).all()
    assert (second == alone[1::2]).all()

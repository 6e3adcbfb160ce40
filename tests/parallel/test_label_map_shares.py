"""Ranks share out the pairs of a data layer whose labels are images."""

import numpy as np

import pycaffe_lite as caffe
from tests.forks.built_forks import write_pairs
from tests.forks.test_label_maps import SETTINGS, batches, reader
from tests.parallel.jobs import on_ranks
from tests.support import make_solver


def read_on_a_rank():
    return batches(caffe.get_solver("solver.prototxt"), 4)


def test_ranks_take_turns():
    write_pairs()
    text = reader("DenseImageData", "shuffle: true rand_skip: 4", source="even.txt")
    alone = np.concatenate(batches(make_solver(text, SETTINGS), 8))
    for rank, found in enumerate(on_ranks(2, read_on_a_rank)):
        np.testing.assert_array_equal(np.concatenate(found), alone[rank::2])

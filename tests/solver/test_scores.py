"""What `test_all` returns."""

import pytest

from tests.support import data, layer, make_solver, write_digits


def test_each_net_gives_the_means_of_its_outputs():
    images, labels = write_digits(count=8)
    net = data(transform="") + layer("Reduction", "data", "total")
    solver = make_solver(net, 'lr_policy: "fixed" test_iter: 2 test_interval: 1')
    (scores,) = solver.test_all()
    assert scores.keys() == {"label", "total"}
    assert isinstance(scores["total"], float)
    assert scores["total"] == pytest.approx(images.sum() / 2)
    assert scores["label"].tolist() == labels.reshape(2, 4).mean(0).tolist()

"""Losses and Embed, where mathematics is the judge."""

import random

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.layer_types import distance_losses
from tests.gradient_check import check_gradients
from tests.layers.test_meaning import run
from tests.parity.building import one_layer
from tests.parity.cases.inexact_losses import contrastive
from tests.support import assert_close, inputs, layer, make_net, write


@pytest.mark.parametrize("seed", range(12))
def test_contrastive_gradients_are_exact_but_for_the_guard(seed, monkeypatch):
    monkeypatch.setattr(distance_losses, "DISTANCE_GUARD", 0)
    with backends.using(Backend(np, np.float64)):
        check_gradients(contrastive(random.Random(seed))["net"], {"alike": 2})


def test_infogain_has_gradients_under_force_backward_and_through_its_probabilities():
    case = one_layer("InfogainLoss", "", "loss prob", x=(3, 4, 2), label=(3, 2), gains=(4, 4))
    with backends.using(Backend(np, np.float64)):
        check_gradients(case["net"], {"label": 4, "gains": 3})


def test_sigmoid_cross_entropy_does_not_overflow(backend):
    found = run("SigmoidCrossEntropyLoss", x=[[1000, -1000, 1000, -500]], target=[[1, 0, 0, 1]])
    assert found["y"] == 1500


def test_a_probability_of_zero_costs_a_capped_loss(backend):
    cap = 20 * np.log(10)
    assert_close(run("MultinomialLogisticLoss", x=[[0, 1]], label=[0])["y"], cap, 1e-6)
    assert_close(run("InfogainLoss", x=[[0, 1000]], label=[0], gains=np.eye(2))["y"], cap, 1e-6)


@pytest.mark.parametrize("kind", ["HingeLoss", "MultinomialLogisticLoss", "InfogainLoss"])
@pytest.mark.parametrize("label", [2, -1, np.nan])
def test_a_label_out_of_range_is_refused(kind, label, backend):
    matrix = {"gains": np.eye(2)} if kind == "InfogainLoss" else {}
    with pytest.raises(caffe.CaffeError, match=rf"\({kind}\): label {label} is out of range"):
        run(kind, x=[[1, 2], [3, 4]], label=[0, label], **matrix)


@pytest.mark.parametrize("index", [3, -1, np.nan])
def test_an_index_out_of_range_is_refused(index, backend):
    with pytest.raises(caffe.CaffeError, match=f"index {index} is out of range: there are 3 rows"):
        run("Embed", "embed_param { input_dim: 3 num_output: 2 }", x=[2, index])


@pytest.mark.parametrize(
    ("kind", "bottoms", "settings", "message"),
    [
        ("Embed", "x", "embed_param { num_output: 2 }", "needs an input_dim"),
        ("HingeLoss", "x x", "", r"need 2 labels, but the labels have shape \(2, 3\)"),
        ("SigmoidCrossEntropyLoss", "x label", "", "cannot compare shapes"),
        ("ContrastiveLoss", "x x x", "", "2 pairs need one label each"),
        ("InfogainLoss", "x label", "", "needs a matrix"),
        ("InfogainLoss", "x label x", "", r"3 classes need a matrix of shape \(3, 3\)"),
        ("InfogainLoss", "x label", 'infogain_loss_param { source: "no" }', "cannot find 'no'"),
        ("InfogainLoss", "x label", 'infogain_loss_param { source: "text" }', "not a binaryproto"),
    ],
)
def test_bad_settings_are_named(kind, bottoms, settings, message):
    write("text", "1 0 0\n0 1 0\n0 0 1\n")
    with pytest.raises(caffe.CaffeError, match=rf"layer 'y' \({kind}\): .*{message}"):
        make_net(inputs(x=(2, 3), label=(2,)) + layer(kind, bottoms, "y", settings))

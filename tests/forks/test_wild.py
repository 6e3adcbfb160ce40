"""Prototxts from public repositories, as they were published."""

import csv

import pytest

import pycaffe_lite as caffe

# Their fork shares a batch of 8,192 out among GPUs. Whole, it is more than a blob can hold.
TOO_LARGE = ("alexnet_bn/train_val2_fp16.prototxt", "bvlc_alexnet/train_val_fp16.prototxt")


@pytest.mark.parametrize("kind", ["deploy", "training", "solver"])
def test_they_pass_check(wild, kind):
    with (wild / "SOURCES.tsv").open(encoding="utf-8") as listing:
        files = [x["file"] for x in csv.DictReader(listing, delimiter="\t") if x["kind"] == kind]
    assert len(files) > 50
    for file in files:
        problems = [problem.message for problem in caffe.check(wild / file).problems]
        if file.endswith(TOO_LARGE):
            assert len(problems) == 1 and "elements of a blob" in problems[0]
        else:  # Most solvers name their nets by paths on their authors' machines.
            assert all(kind == "solver" and x.startswith("cannot find") for x in problems), file

"""Kills a run again and again while it writes snapshots, and resumes it from its newest state.

python -m tests.safety.killing [--kills 200]
"""

import argparse
import random
import re
import subprocess
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import pycaffe_lite as caffe
from tests.safety.runs import BODY, COMMAND, FORMATS, SOURCES, write_data
from tests.support import dense, make_solver

# A megabyte of weights, so that the run spends most of its time on snapshots.
NET = SOURCES["lmdb"] + BODY.replace(dense("a", "b", 13), dense("a", "b", 1750))
SETTINGS = 'type: "Adam" base_lr: 0.001 lr_policy: "fixed" random_seed: 1 max_iter: 1000000 '
SETTINGS += 'snapshot: 1 snapshot_prefix: "run/a" '


def iteration(file):
    return int(re.search(r"_iter_(\d+)", file.name)[1])


def train_until_killed(state, delay):
    arguments = ["train", "--backend=numpy", "--solver=solver.prototxt"]
    arguments += [f"--snapshot={state}"] if state else []
    with subprocess.Popen(COMMAND + arguments, stderr=subprocess.PIPE, text=True) as process:
        is_running = any("Snapshotting" in line for line in process.stderr)
        time.sleep(delay)
        process.kill()
    assert is_running, f"the run did not resume from {state}"


def check_kills(file_format, kills):
    """Each file must be the one that an unbroken run writes. Returns the kills that cut a write."""
    write_data("lmdb")
    caffe.set_cpu_backend("numpy")
    unbroken = make_solver(NET, f"{SETTINGS} snapshot_format: {file_format}")
    Path("unbroken").mkdir()
    delays, state, cut_writes = random.Random(0), None, 0
    for _ in range(kills):
        left_over = set(Path("run").glob(".*"))
        train_until_killed(state, delays.uniform(0, 0.1))
        assert not any(map(Path.exists, left_over)), "the drafts of earlier kills pile up"
        cut_writes += any(Path("run").glob(".*.partial"))
        files = sorted(Path("run").glob("a_iter_*"), key=iteration)
        with chdir("unbroken"):
            unbroken.step(iteration(files[-1]) - unbroken.iter)
        state = [file for file in files if ".solverstate" in file.name][-1]
        for file in files:
            assert file.read_bytes() == ("unbroken" / file).read_bytes(), file
            if iteration(file) < iteration(state):
                file.unlink()
                ("unbroken" / file).unlink()
    return cut_writes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200, help="shared between the two formats")
    kills = parser.parse_args().kills // len(FORMATS)
    for file_format in FORMATS:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            cut_writes = check_kills(file_format, kills)
        print(f"{file_format}: {kills} kills, {cut_writes} in mid-write; no broken file")

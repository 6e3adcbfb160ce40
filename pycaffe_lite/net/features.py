"""Saving what a net computes as databases."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from pycaffe_lite.data.database import new_database
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.errors import FileError, NetError
from pycaffe_lite.files import StrPath
from pycaffe_lite.net.net import Net


def extract_features(
    net: Net,
    blobs: Sequence[str],
    databases: Sequence[StrPath],
    batches: int,
    backend: str = "lmdb",
    on_progress: Callable[[int], None] = lambda batches: None,
) -> list[int]:
    """Runs the net, and writes each item of each blob as a record of floats. Returns the counts."""
    if not blobs or len(blobs) != len(databases):
        raise NetError(f"there are {len(databases)} databases for {len(blobs)} blobs")
    if len(set(map(os.path.realpath, databases))) < len(databases):
        raise FileError("each blob needs a database of its own")
    named = net.blobs_named(blobs)
    counts = [0] * len(blobs)
    with ExitStack() as stack:
        puts = [stack.enter_context(new_database(path, backend)) for path in databases]
        for batch in range(batches):
            net.run_forward()
            for index, (name, put) in enumerate(zip(blobs, puts, strict=True)):
                blob = named[name]
                shape = (blob.num, blob.channels, blob.height, blob.width)
                for item in np.reshape(blob.values.read_on_host(), shape):
                    put(b"%010d" % counts[index], encode_record(item))
                    counts[index] += 1
            on_progress(batch + 1)
    return counts

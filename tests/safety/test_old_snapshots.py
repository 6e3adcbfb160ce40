"""Every later version must resume these snapshots, so they are never made anew.

Each folder has a pair in both formats, and `unbroken.caffemodel`, where real Caffe's run of its
solver ends. A new format gets a new folder.
"""

from pathlib import Path

import pytest

import pycaffe_lite as caffe
from pycaffe_lite.schema.binary import read_weights
from tests.data import samples
from tests.support import assert_close, write_digits

FOLDERS = [Path(__file__).parent / "format_1"]


@pytest.mark.parametrize("suffix", ["", ".h5"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_it_resumes_to_where_caffes_unbroken_run_ends(folder, suffix):
    write_digits()
    samples.write_image_list()
    solver = caffe.get_solver(folder / "solver.prototxt")
    solver.restore(folder / f"run_iter_4.solverstate{suffix}")
    assert solver.iter == 4
    solver.solve()
    expected = read_weights(folder / "unbroken.caffemodel")
    for name, blobs in solver.net.params.items():
        for position, blob in enumerate(blobs):
            assert_close(blob.data, expected[name][position].values, 1e-4, name)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_its_checksum_still_counts(folder):
    content = bytearray((folder / "run_iter_4.caffemodel").read_bytes())
    content[-30] ^= 1
    Path("flipped").write_bytes(content)
    with pytest.raises(caffe.CaffeError, match="does not match its checksum"):
        read_weights("flipped")

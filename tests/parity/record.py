"""Records what real Caffe makes of a few cases of each family, for tests that run without it.

Usage: CAFFE_PREFIX=... python -m tests.parity.record [START OF A FAMILY'S NAME]...
"""

import os
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.parity.families import FAMILIES, RECORDED_CASES
from tests.parity.real_caffe import RealCaffe

if __name__ == "__main__":
    caffe = RealCaffe(Path(os.environ["CAFFE_PREFIX"]))
    for family in FAMILIES:
        if family.name.startswith(tuple(sys.argv[1:]) or ""):
            with TemporaryDirectory() as folder, chdir(folder):
                family.prepare()
                caffe.probe(family.cases(RECORDED_CASES), family.recording)
            print("recorded", family.name)

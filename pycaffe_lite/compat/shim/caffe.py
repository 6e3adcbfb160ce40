"""`run` puts this folder on the module path, for the workers that multiprocessing starts afresh."""

import sys

import pycaffe_lite

sys.modules[__name__] = pycaffe_lite

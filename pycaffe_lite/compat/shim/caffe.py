"""`run` puts this folder on the module path, for the workers that multiprocessing starts afresh."""

import sys

import pycaffe_lite
from pycaffe_lite.compat.scripts import welcome_old_code

sys.modules[__name__] = pycaffe_lite
welcome_old_code(python2=False)

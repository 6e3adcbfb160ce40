"""Running a script that was written for pycaffe."""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pycaffe_lite.aliases import alias_as_caffe

_SHIM = Path(__file__).with_name("shim")

# What NumPy had in Caffe's day, and has since dropped in favour of another name.
_FORMER_NUMPY_NAMES = {
    **{kind.__name__: kind for kind in (complex, float, int, object, str)},
    "float_": np.float64,
    "Inf": np.inf,
    "NaN": np.nan,
    "product": np.prod,
}


def run_script(script: str, arguments: Sequence[str]) -> None:
    """As `python script arguments` would. It takes the process over: nothing is put back."""
    alias_as_caffe()
    for name, value in _FORMER_NUMPY_NAMES.items():
        vars(np).setdefault(name, value)
    sys.argv = [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(script).resolve().parent)
    sys.path.insert(1, str(_SHIM))
    runpy.run_path(script, run_name="__main__")

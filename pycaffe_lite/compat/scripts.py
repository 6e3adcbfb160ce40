"""Running a script that was written for pycaffe."""

import runpy
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType

from pycaffe_lite import backends
from pycaffe_lite.aliases import alias_as_caffe
from pycaffe_lite.backends.cuda.opening import gpu_count
from pycaffe_lite.compat.old_libraries import restore_libraries
from pycaffe_lite.compat.python2.importing import execute, translate_imports
from pycaffe_lite.errors import DeviceError
from pycaffe_lite.logs import log

_SHIM = Path(__file__).with_name("shim")


def run_script(script: str, arguments: Sequence[str], *, python2: bool = False) -> None:
    """As `python script arguments` would. It takes the process over: nothing is put back."""
    sys.argv = [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(script).resolve().parent)
    sys.path.insert(1, str(_SHIM))
    welcome_old_code(python2=python2)
    if python2:
        sys.modules["__main__"] = main = ModuleType("__main__")
        main.__file__ = script
        execute(script, vars(main))
    else:
        runpy.run_path(script, run_name="__main__")


def welcome_old_code(*, python2: bool) -> None:
    """Makes the process what such code expects."""
    alias_as_caffe()
    vars(sys.modules["caffe"])["set_mode_gpu"] = _set_mode_gpu_if_any
    restore_libraries(python2=python2)
    if python2:
        translate_imports()


def _set_mode_gpu_if_any() -> None:
    """Where there are GPUs, one that cannot be used is still an error."""
    if _has_gpu():
        backends.set_mode_gpu()


@cache
def _has_gpu() -> bool:
    try:
        return gpu_count() > 0
    except DeviceError as error:
        log(f"Use CPU. The script calls set_mode_gpu(), but there is {error}", severity="W")
        return False

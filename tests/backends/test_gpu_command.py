"""`python -m tests.on_gpu` must start on a machine whose Python we did not set up."""

import os
from pathlib import Path

from tests import on_gpu
from tests.support import write


def test_its_tests_need_few_libraries_and_load_no_foreign_plug_in(monkeypatch):
    for absent in ("cv2", "matplotlib", "numba", "onnx", "onnxruntime", "scipy"):
        write(f"site/{absent}.py", f"raise ModuleNotFoundError(name={absent!r})")
    write("site/foreign.py", "raise RuntimeError('a broken plug-in')")
    write("site/foreign-1.dist-info/METADATA", "Name: foreign\nVersion: 1\n")
    write("site/foreign-1.dist-info/entry_points.txt", "[pytest11]\nforeign = foreign\n")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    listed = on_gpu.python(*on_gpu.PYTEST, "--collect-only", capture_output=True).stdout
    assert [name for name in on_gpu.TESTS if f"tests/{name}::" not in listed] == []

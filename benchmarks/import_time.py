"""How long `import pycaffe_lite` takes in a fresh process, and which heavy libraries it loads."""

import subprocess
import sys
from statistics import median

RUNS = 11
PROBE = """
import sys, time
start = time.perf_counter()
import {}
print(time.perf_counter() - start, *{{"numba", "cv2", "h5py", "onnxruntime"}} & set(sys.modules))
"""

if __name__ == "__main__":
    for module in ("numpy", "pycaffe_lite"):
        command = [sys.executable, "-c", PROBE.format(module)]
        runs = [subprocess.check_output(command, text=True).split() for _ in range(RUNS)]
        seconds, heavy = [float(run[0]) for run in runs], ", ".join(runs[0][1:]) or "none"
        print(f"{module}: median {median(seconds):.3f} s of {RUNS}; heavy libraries: {heavy}")

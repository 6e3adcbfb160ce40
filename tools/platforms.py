"""Runs the demo and a slice of the tests on other systems, Pythons and versions of our libraries.

`make platforms` starts it. docs/development.md says what it needs, and docs/platforms.md what it
has shown.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from argparse import REMAINDER, ArgumentParser
from pathlib import Path
from platform import machine
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / ".platforms"
UV = FOLDER / "uv/bin/uv"
LEAST_ACCURACY = 0.95

TESTS = [
    "tests/test_files.py",
    "tests/backends/test_kernels.py",
    "tests/cli/test_commands.py",
    "tests/data/test_databases.py",
    "tests/data/test_hdf5.py",
    "tests/data/test_sources.py",
    "tests/export/test_export.py",
    "tests/safety/test_old_snapshots.py",
    "tests/safety/test_runs.py",
]


def run(*command, cwd=ROOT, **options):
    return subprocess.run(list(map(str, command)), check=True, text=True, cwd=cwd, **options)


class Platform:
    """A Python from conda-forge with the `dev` extra's wheels, in a folder of its own."""

    version = "3.11"
    conda_options = ()
    needs = ()
    """Pairs of a program or file, and the Debian packages that bring it."""
    tests = (
        *TESTS,
        "tests/cli/test_logs.py",
        "tests/cli/test_names.py",
        "tests/data/test_images.py",
        "tests/data/test_mnist.py",
        "tests/parallel/test_placement.py",
    )
    left_out = ("test_demo", "narrow_vectors", "no_cache", "device")
    """Words in the names of tests: slow ones, and those on the stand-in for a GPU."""

    def __init__(self):
        self.name = type(self).__name__.lower()
        self.folder = FOLDER / self.name
        self.prefix = self.folder / f"python-{self.version}"
        self.python = [self.prefix / "bin/python"]
        self.target = ["--python", *self.python]
        self.variables = {"NUMBA_CACHE_DIR": self.folder / "kernels"}
        self.module_path = [ROOT, *filter(None, os.getenv("PYTHONPATH", "").split(os.pathsep))]

    def set_up(self):
        if not (done := self.prefix / "installed").exists():
            shutil.rmtree(self.prefix, ignore_errors=True)
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", self.prefix]
            run(*create, "--channel=conda-forge", *self.conda_options, f"python={self.version}")
            done.touch()
        wheels = ["--only-binary=:all:", "--requirements=pyproject.toml", "--extra=dev"]
        run(UV, "pip", "install", "--quiet", "--upgrade", *wheels, *self.target)

    def spell(self, folders):
        return os.pathsep.join(map(str, folders))

    def run_python(self, *arguments, **options):
        variables = {**os.environ, **self.variables, "PYTHONPATH": self.spell(self.module_path)}
        return run(*self.python, *arguments, env=variables, **options)

    def show_versions(self):
        self.run_python("-VV")
        listing = [UV, "pip", "list", "--quiet", "--format=freeze", *self.target[:2]]
        print(*run(*listing, stdout=subprocess.PIPE).stdout.split())

    def demo(self, folder, least=LEAST_ACCURACY):
        done = self.run_python("-m", "pycaffe_lite", "demo", cwd=folder, stdout=subprocess.PIPE)
        print(done.stdout)
        scores = re.findall(r"in (?:the net|ONNX Runtime) +([\d.]+)%", done.stdout)
        if len(scores) != 2 or min(map(float, scores)) < 100 * least:
            raise subprocess.SubprocessError(f"the demo did not reach {least:.0%}")

    def pytest(self, *arguments):
        self.run_python("-m", "pytest", "--quiet", "-p", "no:cacheprovider", *arguments)

    def check(self):
        self.show_versions()
        with TemporaryDirectory() as folder:
            self.demo(Path(folder))
        self.pytest(*self.tests, "-k", f"not ({' or '.join(self.left_out)})")


class Newest(Platform):
    version = "3.14"  # ONNX Runtime and h5py have no wheels for a later one.


class Oldest(Platform):
    version = "3.11.0"

    def set_up(self):
        # Only what users install goes back to its floor. The tools that test it stay new.
        floors = self.folder / "floors.txt"
        self.folder.mkdir(parents=True, exist_ok=True)
        extras = [f"--extra={name}" for name in ("leveldb", "mpi", "plot")]
        lowest = ["--resolution=lowest-direct", "--no-deps", f"--python-version={self.version}"]
        command = [UV, "pip", "compile", "--quiet", "--only-binary=:all:", *lowest, *extras]
        floors.write_text(run(*command, "pyproject.toml", stdout=subprocess.PIPE).stdout)
        self.target += ["--constraints", floors.relative_to(ROOT)]
        super().set_up()

    def pytest(self, *arguments):
        # Old matplotlib calls new pyparsing by outdated names. Users see no such warning.
        super().pytest("-Wignore::pyparsing.warnings.PyparsingDeprecationWarning", *arguments)


class Emulated(Platform):
    """Its wheels are found through PYTHONPATH alone, so a child process that drops it fails."""

    wheel_platform = ""
    tests = TESTS

    def __init__(self):
        super().__init__()
        wheels = self.folder / "wheels"
        self.module_path.insert(1, wheels)
        self.target = ["--target", wheels, "--python-platform", self.wheel_platform]
        self.target += ["--python-version", self.version]
        # These name programs for this system, which an emulated one may be unable to start.
        self.variables |= {"CAFFE_PREFIX": "", "OPENCV4_PYTHON": ""}


class Windows(Emulated):
    version = "3.11"  # Later ones ask Windows about itself in a way that Wine 8 lacks.
    conda_options = ("--platform=win-64",)
    wheel_platform = "windows"
    needs = (("wine", "wine wine64"),)
    # Under Wine, the lmdb library fails to create a database in its 1.0 format.
    left_out = (*Platform.left_out, "databases_are_passed_over[1]")

    def __init__(self):
        super().__init__()
        self.python = ["wine", self.prefix / "python.exe"]
        self.variables |= {
            "NUMBA_CACHE_DIR": self.spell([self.folder / "kernels"]),
            "WINEPREFIX": self.folder / "wine",
            "WINEDEBUG": "-all",
            # Microsoft's C library, since Wine's lacks functions that NumPy calls. No dialogues,
            # and no entries in the user's menus.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winedbg.exe,winemenubuilder.exe=d",
        }

    def set_up(self):
        super().set_up()
        run("wine", "winecfg", "-v", "win10", env=os.environ | self.variables)

    def spell(self, folders):
        return ";".join(f"Z:{Path(folder).absolute()}" for folder in folders).replace("/", "\\")

    def run_python(self, *arguments, **options):
        """Through a pipe, since under Wine 8 Python cannot start with its output in a file."""
        with subprocess.Popen("cat", stdin=subprocess.PIPE) as cat:
            streams = {"stdin": subprocess.DEVNULL, "stdout": cat.stdin, "stderr": cat.stdin}
            return super().run_python(*arguments, **streams | options)

    def check(self):
        super().check()
        self.pytest("--collect-only", "--quiet", "--quiet", "--quiet")


class Arm64(Emulated):
    version = "3.13"
    conda_options = ("--platform=linux-aarch64", "libstdcxx")
    wheel_platform = "aarch64-manylinux_2_28"
    libraries = "/usr/aarch64-linux-gnu/lib"
    needs = (
        ("qemu-aarch64-static", "qemu-user-static"),
        (f"{libraries}/libc.so.6", "libc6-arm64-cross"),
    )
    # Each new process takes many seconds.
    left_out = (*Platform.left_out, "fork", "full_disk", "kills", "a_kill_may", "a_signal")
    # A Cortex-A72. ONNX Runtime crashes on reading the description of an x86 processor.
    core = "processor\t: {}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\n"
    core += "CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n"

    def __init__(self):
        super().__init__()
        self.python = [self.prefix / "bin/emulated-python"]

    def set_up(self):
        super().set_up()
        root = self.folder / "root"  # qemu looks for each absolute path here first.
        shutil.rmtree(root, ignore_errors=True)
        (root / "proc").mkdir(parents=True)
        (root / "proc/cpuinfo").write_text("".join(map(self.core.format, range(os.cpu_count()))))
        (root / "lib").symlink_to(self.libraries)
        # Python takes this script for `sys.executable`, so its children are emulated too.
        qemu = shlex.join(["qemu-aarch64-static", "-cpu", "cortex-a72", "-L", str(root)])
        python = shlex.quote(str(self.prefix / "bin/python"))
        self.python[0].write_text(f'#!/bin/sh\nexec {qemu} -0 "$0" {python} "$@"\n')
        self.python[0].chmod(0o755)

    def demo(self, folder):
        """The whole demo would take far too long, so a copy runs with a shorter solver."""
        (folder / "pycaffe_lite").symlink_to(ROOT / "pycaffe_lite")
        solver = shutil.copytree(ROOT / "models", folder / "models")
        solver /= "lenet/lenet_demo_solver.prototxt"
        text = re.sub(r"(max_iter|test_interval): \d+", r"\1: 30", solver.read_text())
        solver.write_text(text + "test_initialization: false\n")
        super().demo(folder, least=0.7)


def require(platforms):
    if (sys.platform, machine()) != ("linux", "x86_64"):
        sys.exit("make platforms runs on x86-64 Linux")
    lacking = [] if shutil.which("micromamba") else ["micromamba, which conda-forge publishes"]
    for platform in platforms:
        for need, packages in platform.needs:
            if not (shutil.which(need) or Path(need).is_file()):
                lacking.append(f"{need}, for {platform.name}: apt install {packages}")
    if lacking:
        sys.exit("\n  ".join(["make platforms needs", *lacking]))


def main():
    known = {each.name: each for each in (Newest(), Oldest(), Windows(), Arm64())}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"{', '.join(known)} (default: all)")
    parser.add_argument("--pytest", nargs=REMAINDER, help="run only pytest, with these arguments")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"there is no platform {', '.join(unknown)}; choose from {', '.join(known)}")
    platforms = [known[name] for name in args.names or known]
    require(platforms)

    sys.stdout.reconfigure(line_buffering=True)
    results, failed = [], False
    for platform in platforms:
        print(f"\n===== {platform.name} =====")
        start, result = time.monotonic(), "passed"
        try:
            platform.set_up()
            platform.pytest(*args.pytest) if args.pytest else platform.check()
        except subprocess.SubprocessError as error:
            print(error)
            result, failed = "FAILED", True
        results.append(f"{platform.name:8} {result} in {time.monotonic() - start:.0f} s")
    print("", *results, sep="\n")
    sys.exit(failed)


if __name__ == "__main__":
    main()

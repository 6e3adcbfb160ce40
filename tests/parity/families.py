"""The families of cases. Each has a small recording, and a wider run against real Caffe.

A family is a function in a module of `cases`. One that takes an argument makes a random case
from it; one that takes none returns a list of fixed cases. A module's `prepare`, if any, writes
the files that its cases read.
"""

import importlib
import inspect
import random
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, ModuleType

FOLDER = Path(__file__).parent
RECORDED_CASES, LIVE_CASES = 3, 30


@dataclass
class Family:
    module: ModuleType
    make: FunctionType

    @property
    def name(self):
        return f"{self.module.__name__.rpartition('.')[2]}.{self.make.__name__}"

    @property
    def recording(self):
        return FOLDER / "recorded" / f"{self.name}.npz"

    def prepare(self):
        getattr(self.module, "prepare", lambda: None)()

    def cases(self, count):
        if not inspect.signature(self.make).parameters:
            return self.make()
        return [self.make(random.Random(f"{self.name} {seed}")) for seed in range(count)]


def all_families():
    for path in sorted((FOLDER / "cases").glob("*.py")):
        module = importlib.import_module(f"tests.parity.cases.{path.stem}")
        yield from (Family(module, make) for make in module.FAMILIES)


FAMILIES = list(all_families())

"""Each layer type in ONNX operators, a module for each family or fork. Importing registers it."""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

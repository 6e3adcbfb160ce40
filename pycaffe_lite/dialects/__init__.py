"""One folder for each fork of Caffe, with all that it brings. Importing a module registers it."""

from importlib import import_module
from pkgutil import walk_packages

import pycaffe_lite.layer_types  # noqa: F401 (BVLC's meaning of a name must come first)
from pycaffe_lite.dialects.settling import settle

__all__ = ["settle"]

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)

"""Export to ONNX."""

from typing import TYPE_CHECKING

from pycaffe_lite.files import StrPath
from pycaffe_lite.net import Net

if TYPE_CHECKING:
    from pycaffe_lite.export.exporter import ExportReport


def export_onnx(net: Net, path: StrPath) -> "ExportReport":
    """Writes the net's inference graph, once ONNX Runtime has reproduced the net with it.

    BatchNorm is frozen, Dropout is dropped, and data and loss layers give way to inputs and
    outputs. `net` is left as it was.
    """
    from pycaffe_lite.export.exporter import export  # ONNX is slow to import.

    return export(net, path)

"""A net as a Graphviz picture."""

import subprocess
from pathlib import Path
from typing import Any

from pycaffe_lite.errors import CaffeError, FileError, not_one_of
from pycaffe_lite.files import StrPath, write_bytes
from pycaffe_lite.logs import printable
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import upgrade_net

DIRECTIONS = ("LR", "RL", "TB", "BT")
_SOURCE_FORMATS = ("dot", "gv", "raw")
_COLOURS = {
    "Convolution": "#f4b6a6",
    "Deconvolution": "#f4b6a6",
    "InnerProduct": "#d3bdf0",
    "Pooling": "#f9dc8f",
}


def draw_net_to_file(
    caffe_net: pb.NetParameter,
    filename: StrPath,
    rankdir: str = "LR",
    phase: int | None = None,
    display_lrm: bool = False,
) -> None:
    """In the format that the file's extension names."""
    extension = Path(filename).suffix[1:]
    write_bytes(filename, draw_net(caffe_net, rankdir, extension, phase, display_lrm))


def draw_net(
    caffe_net: pb.NetParameter,
    rankdir: str,
    ext: str = "png",
    phase: int | None = None,
    display_lrm: bool = False,
) -> bytes:
    """In any of Graphviz's formats. `dot`, `gv` and `raw` give the source, and need no Graphviz."""
    graph = get_pydot_graph(caffe_net, rankdir, phase=phase, display_lrm=display_lrm)
    source, kind = str(graph.to_string()).encode(), ext.lower()
    if kind in _SOURCE_FORMATS:
        return source
    if not kind:
        raise FileError("the picture's name needs an extension, such as .png or .svg")
    try:
        done = subprocess.run(["dot", f"-T{kind}"], input=source, capture_output=True)
    except OSError:
        raise CaffeError("a picture needs Graphviz's `dot`; a .dot file does not") from None
    if done.returncode:
        raise FileError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def get_pydot_graph(
    caffe_net: pb.NetParameter,
    rankdir: str,
    label_edges: bool = True,
    phase: int | None = None,
    display_lrm: bool = False,
) -> Any:
    """A box for each layer of `phase` (or of any), and an oval for each blob."""
    try:
        import pydot
    except ImportError:
        raise CaffeError("drawing a net needs pydot, which the `plot` extra installs") from None
    if rankdir not in DIRECTIONS:
        raise CaffeError(not_one_of("rankdir", rankdir, DIRECTIONS))
    net = pb.NetParameter.FromString(caffe_net.SerializePartialToString())
    upgrade_net(net, "the net")
    graph = pydot.Dot("net", rankdir=rankdir, label=_quoted(net.name), labelloc="t")
    layers = [layer for layer in net.layer if phase is None or _may_be_in(layer, phase)]
    # Nodes are numbered, since Graphviz would read a colon in a name as a port.
    names = dict.fromkeys(name for layer in layers for name in (*layer.bottom, *layer.top))
    blobs = {name: f"blob{number}" for number, name in enumerate(names)}
    for name, blob in blobs.items():
        graph.add_node(pydot.Node(blob, label=_quoted(name), color="gray"))
    for number, layer in enumerate(layers):
        box, label = f"layer{number}", get_layer_label(layer, rankdir, display_lrm)
        colour = choose_color_by_layertype(layer.type)
        graph.add_node(pydot.Node(box, label=label, shape="box", style="filled", fillcolor=colour))
        for name in layer.bottom:
            graph.add_edge(pydot.Edge(blobs[name], box))
        width = get_edge_label(layer) if label_edges else _quoted()
        for name in layer.top:
            graph.add_edge(pydot.Edge(box, blobs[name], label=width))
    return graph


def get_layer_label(layer: pb.LayerParameter, rankdir: str, display_lrm: bool = False) -> str:
    """Quoted for Graphviz. It is one line if the layers are stacked, and several if not."""
    parts = [layer.name, f"({layer.type})"]
    if layer.HasField("pooling_param"):
        p = layer.pooling_param
        parts[1] = f"({pb.enum_name(p, 'pool')} Pooling)"
        parts += ["global"] if p.global_pooling else _window(p)
    elif layer.HasField("convolution_param"):
        parts += _window(layer.convolution_param)
    if display_lrm and layer.param:
        parts.append(f"lr mult: {', '.join(f'{spec.lr_mult:g}' for spec in layer.param)}")
    return _quoted(" ".join(parts)) if rankdir in ("TB", "BT") else _quoted(*parts)


def get_edge_label(layer: pb.LayerParameter) -> str:
    """The number of outputs or the batch size, quoted for Graphviz."""
    if layer.HasField("data_param"):
        return _quoted(f"Batch {layer.data_param.batch_size}")
    outputs = layer.convolution_param.num_output or layer.inner_product_param.num_output
    return _quoted(str(outputs or ""))


def choose_color_by_layertype(layertype: str) -> str:
    return _COLOURS.get(layertype, "#b9d7f0")


def _window(p: Any) -> list[str]:
    lines = []
    for field, default in (("kernel_size", "?"), ("stride", 1), ("pad", 0)):
        prefix, value = field.removesuffix("_size"), getattr(p, field)
        sides = [getattr(p, name) for name in (f"{prefix}_h", f"{prefix}_w") if p.HasField(name)]
        sizes = sides or ([value] if isinstance(value, int) else value) or [default]
        lines.append(f"{field.replace('_', ' ')}: {' x '.join(map(str, sizes))}")
    return lines


def _may_be_in(layer: pb.LayerParameter, phase: int) -> bool:
    """At some level, and with some stages."""
    if layer.include:
        return any(rule.phase == phase or not rule.HasField("phase") for rule in layer.include)
    return pb.NetStateRule(phase=phase) not in layer.exclude


def _quoted(*lines: str) -> str:
    """Graphviz gives a meaning to backslashes and to HTML entities."""
    escapes = str.maketrans({"\\": "\\\\", '"': "&quot;", "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'

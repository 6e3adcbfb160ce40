"""A detector without its suppression, for runtimes that lack the operators for that."""

from collections.abc import Mapping

import onnx
from onnx import TensorProto, helper

from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.editing import Namer, drop_unused, set_all
from pycaffe_lite.export.model import Model
from pycaffe_lite.export.onnx_graph import Dims, OnnxGraph
from pycaffe_lite.export.stripping import Stripped


class Cut:
    """Puts each detector's candidates in place of its rows.

    The model is checked whole and cut afterwards, so its rows vouch for what they were made from.
    """

    def __init__(
        self, stripped: Stripped, model: Model, graph: OnnxGraph, outputs: Mapping[str, Dims]
    ) -> None:
        net = stripped.net
        detectors = {net.top_names[name][0]: found for name, found in graph.candidates.items()}
        if detectors.keys().isdisjoint(outputs):
            raise ExportError("no output lists a detector's boxes, so there is no suppression")
        whole = onnx.load_from_string(model.content).graph
        namer, inferred = Namer(whole), {x.name: x.type.tensor_type for x in whole.value_info}
        first = whole.input[0].type.tensor_type.shape.dim[0]
        self.outputs: dict[str, Dims] = {}
        self._ends = onnx.GraphProto()
        for top, dims in outputs.items():
            if top not in detectors:
                self.outputs[top] = dims
                continue
            for part, (tensor, columns) in detectors[top].parts.items():
                name, source = namer(f"{top}_{part}"), model.names[tensor]
                sizes = [x.dim_value for x in inferred[source].shape.dim[1:2]]
                count = sizes[0] if any(sizes) else f"{name}_1"
                self.outputs[name] = (first.dim_param or first.dim_value, count, len(columns))
                is_shared = sum(x is tensor for x, _ in detectors[top].parts.values()) > 1
                self._add_end(name, source, columns if is_shared else None, namer)

    def _add_end(self, name: str, source: str, columns: range | None, namer: Namer) -> None:
        inputs = [source]
        for size in (columns.start, columns.stop, 2) if columns else ():
            inputs.append(namer(f"{name}/integers"))
            self._ends.initializer.append(
                helper.make_tensor(inputs[-1], TensorProto.INT64, [1], [size])
            )
        self._ends.node.append(helper.make_node("Slice" if columns else "Identity", inputs, [name]))

    def __call__(self, content: bytes) -> bytes:
        graph = (model := onnx.load_from_string(content)).graph
        graph.MergeFrom(self._ends)
        kind, outputs = TensorProto.FLOAT, self.outputs.items()
        set_all(graph.output, (helper.make_tensor_value_info(y, kind, dims) for y, dims in outputs))
        drop_unused(graph)
        if any(node.op_type == "NonMaxSuppression" for node in graph.node):
            raise ExportError(
                "the net also suppresses boxes before its end; stop there with --outputs"
            )
        Model(content := model.SerializeToString(), [], {}).validate()
        return content

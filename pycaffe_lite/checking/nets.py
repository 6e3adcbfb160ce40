"""Going through a net's layers, as far as the shapes are known and beyond."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.checking import dry_run
from pycaffe_lite.checking.report import Finding, LayerSummary, NetSummary, Report
from pycaffe_lite.core.layer import describe
from pycaffe_lite.errors import CaffeError, FileError, NetError, locating
from pycaffe_lite.layer_types.python import class_path
from pycaffe_lite.layer_types.readers import ImageReader
from pycaffe_lite.net.cost import multiply_adds
from pycaffe_lite.net.deploy import fillers
from pycaffe_lite.net.filtering import active_layers
from pycaffe_lite.net.gradients import plan_backward
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.parameters import Sharing
from pycaffe_lite.net.splits import Tracer, loss_weights
from pycaffe_lite.schema import messages as pb

_UNSHAPED = (0,)


class NetCheck:
    """Adds one net's problems, notes and summary to a report.

    A layer with a problem leaves its tops' shapes unknown, so that no others follow from it.
    """

    def __init__(self, report: Report, file: Path, given: Mapping[str, Shape]) -> None:
        self.report, self.file, self.given = report, file, given
        self.shapes: dict[str, Shape | None] = {}
        self.nodes: list[Node] = []
        self.tracer, self.sharing = Tracer(), Sharing()

    def run(self, net: pb.NetParameter, lines: Sequence[int | None], title: str) -> None:
        summary, earlier_problems = NetSummary(title), len(self.report.problems)
        for layer, line in zip(net.layer, lines, strict=True):
            with self.report.collecting(self.file, line):
                for spec in active_layers(pb.NetParameter(state=net.state, layer=[layer])):
                    summary.layers.append(self._check_layer(spec, line))
        with self.report.collecting(self.file):
            if not summary.layers:
                raise NetError(f"the net has no layers in phase {pb.PHASE_NAMES[net.state.phase]}")
            is_sound = len(self.report.problems) == earlier_problems
            if is_sound and len(self.nodes) == len(summary.layers):
                plan_backward(self.nodes, net.force_backward)
        self.report.nets.append(summary)

    def _check_layer(self, spec: pb.LayerParameter, line: int | None) -> LayerSummary:
        summary = LayerSummary(spec.name, spec.type, list(spec.bottom), dict.fromkeys(spec.top))
        self._check_links(spec, line)
        with self.report.collecting(self.file, line):
            try:
                self._set_up(spec, summary, line)
            except FileError as error:
                self._note(line, str(error))
        weights = summary.param_shapes[0] if summary.param_shapes else None
        for _, name, filler in fillers(spec):
            with self.report.collecting(self.file, line):
                dry_run.check_filler(spec, name, filler, weights)
        for name, shape in summary.tops.items():
            if not spec.bottom or shape is None:
                summary.tops[name] = self.given.get(name, shape)
        self.shapes.update(summary.tops)
        return summary

    def _check_links(self, spec: pb.LayerParameter, line: int | None) -> None:
        weights = [0.0] * len(spec.top)
        with suppress(CaffeError):  # Setting the layer up reports it.
            weights = loss_weights(spec)
        for index in range(len(spec.bottom)):
            with self.report.collecting(self.file, line):
                self.tracer.read(spec, index)
        for index in range(len(spec.top)):
            with self.report.collecting(self.file, line):
                self.tracer.write(spec, index, weights[index])

    def _set_up(self, spec: pb.LayerParameter, summary: LayerSummary, line: int | None) -> None:
        if spec.type == "Python":
            with locating(describe(spec)):
                name = class_path(spec)
            self._note(line, f"{describe(spec)}: {name} is neither imported nor checked")
            return
        shapes = [shape for name in spec.bottom if (shape := self.shapes.get(name)) is not None]
        if len(shapes) < len(spec.bottom):
            dry_run.check_without_shapes(spec, self.file)
            return
        node = dry_run.make_node(spec, shapes, self.file)
        if isinstance(node.layer, ImageReader):
            self._set_up_images(node, node.layer, line)
        else:
            dry_run.set_up(node)
        self.nodes.append(node)
        for name, blob in zip(spec.top, node.top, strict=False):
            summary.tops[name] = None if blob.shape == _UNSHAPED else blob.shape
        summary.param_shapes = [blob.shape for blob in node.layer.blobs]
        summary.multiply_adds = multiply_adds(node)
        summary.parameters = sum(new.blob.count for new in self.sharing.add(node.layer))

    def _set_up_images(self, node: Node, layer: ImageReader, line: int | None) -> None:
        image: Shape | None = None
        try:
            dry_run.set_up(node)
            image = node.top[0].shape[1:]
        except FileError as error:
            self._note(line, str(error))
        if given := self.given.get(layer.spec.top[0]):
            layer.batch_size, image = given[0], given[1:]
        elif image is None:
            image = self._likely_image(layer, line)
        layer.shape_tops(node.top, image or ())
        if image is None:
            node.top[0].reshape(*_UNSHAPED)

    def _likely_image(self, layer: ImageReader, line: int | None) -> Shape | None:
        """What the settings and the mean file say of images that cannot be read."""
        transform, settings = layer.transform, layer.settings
        if transform.mean_image is None:
            with suppress(FileError):
                transform.load_mean(self.file)
        mean = () if transform.mean_image is None else transform.mean_image.shape
        size = (transform.crop,) * 2 if transform.crop else getattr(layer, "size", None) or mean[1:]
        if len(size) != 2 or not all(size):
            return None
        if layer.type != "Data":
            channels = 3 if getattr(settings, "is_color", True) else 1
        elif mean or len(transform.mean_values) > 1:
            channels = mean[0] if mean else len(transform.mean_values)
        else:
            channels = 1 if transform.color is False else 3
            self._note(line, f"{layer}: its images are taken to have {channels} channels")
        return channels, *size

    def _note(self, line: int | None, message: str) -> None:
        self.report.notes.append(Finding(self.file, line, message))

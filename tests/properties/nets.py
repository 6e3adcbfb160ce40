"""Random valid nets."""

from contextlib import suppress

from google.protobuf import text_format

from pycaffe_lite.errors import NetError
from pycaffe_lite.graph import Graph
from pycaffe_lite.graph.inference import on_inputs
from pycaffe_lite.layer_types.convolution import Convolution, Im2col
from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb
from tests.properties.blocks import BEYOND_CAFFE, BLOCKS, head
from tests.support import inputs, layer

MOST_VALUES = 2500


class Sketch:
    """A net under construction. A `plain` one keeps to what Caffe 1.0 computes rightly."""

    def __init__(self, r, plain, deployed):
        self.plain, self.deployed = plain, deployed
        self.phase = pb.TEST if deployed else r.choice([pb.TRAIN, pb.TEST])
        size = r.randint(2, 3), r.choice([1, 2, 3, 3, 4, 6, 17]), r.randint(3, 9), r.randint(3, 9)
        # Unforced, Caffe still computes gradients below a BatchNorm that nothing needs.
        forced = plain or r.random() < 0.7
        self.lines = ["force_backward: true\n" * forced + inputs(x=size)]
        self.spec = text_format.Parse(self.text, pb.NetParameter())
        self.spec.state.phase = self.phase
        self.shapes, self.unread = {"x": size}, ["x"]

    @property
    def text(self):
        return "".join(self.lines)

    def __repr__(self):
        return f"the {pb.PHASE_NAMES[self.phase]} phase of\n{self.text}"

    def add(self, kind, bottoms, settings="", in_place=False, tops=1):
        """Returns its last top. It works in place only if no other layer has read its bottom."""
        name, first = f"{kind.lower()}{len(self.lines)}", bottoms.split()[0]
        names = [name + "_" * i for i in range(tops)]
        if in_place and first in self.unread and bottoms.split().count(first) == 1:
            names = [first]
        self.lines.append(layer(kind, bottoms, " ".join(names), settings, name))
        text_format.Merge(self.lines[-1], self.spec)
        given = {bottom: self.shapes[bottom] for bottom in bottoms.split()}
        net = Net.from_graph(on_inputs(Graph(self.spec.layer[-1:]), given))
        self.shapes |= {top: net.blobs[top].shape for top in names}
        self.unread = [blob for blob in self.unread if blob not in bottoms.split()] + names
        if not self._suits(net):
            raise NetError("it is empty, too large to be quick, or smaller than a window")
        return names[-1]

    def attempt(self, block, r):
        """Adds all of the block's layers or, if one of them does not fit, none."""
        before = list(self.lines), pb.copy_of(self.spec), dict(self.shapes), list(self.unread)
        choices = self.unread[-1:] * 3 + [r.choice(self.unread), r.choice(list(self.shapes))]
        try:
            block(self, r, r.choice(choices))
        except NetError:
            self.lines, self.spec, self.shapes, self.unread = before
            return False
        return True

    def other_input_shape(self, r):
        """With another height and width too, if the net takes them."""
        net, (_, channels, *size) = Net.from_spec(self.spec), self.shapes["x"]
        batch = r.randint(1 + self.plain, 4)
        for sides in ([max(1, n + r.randint(-2, 3)) for n in size], size):
            with suppress(NetError):
                net.blobs["x"].reshape(batch, channels, *sides)
                net.reshape()
                if self._suits(net, most=10 * MOST_VALUES):
                    return net.blobs["x"].shape
        return self.shapes["x"]

    def _suits(self, net, most=MOST_VALUES):
        """Export and shrink make no promise for an input that is smaller than a filter."""
        for node in net.nodes if self.deployed else ():
            if isinstance(node.layer, Convolution | Im2col):
                win, size = node.layer.window, node.bottom[0].shape[2:]
                if any(n + 2 * p < e for n, p, e in zip(size, win.pad, win.extent, strict=True)):
                    return False
        tops = (top for node in net.nodes[1:] for top in node.top)
        return all(0 < top.count <= max(most, net.blobs[net.inputs[0]].count) for top in tops)


def random_net(r, plain=False, deployed=False, blocks=()):
    """A `deployed` one is in TEST, and has no losses."""
    sketch = Sketch(r, plain, deployed)
    blocks = blocks or (BLOCKS if plain else BLOCKS + BEYOND_CAFFE)
    for _ in range(r.randint(1, 6)):
        any(sketch.attempt(r.choice(blocks), r) for _ in range(5))
    head(sketch, r, losses=not deployed)
    return sketch

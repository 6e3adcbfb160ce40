"""Random valid nets."""

from contextlib import suppress
from math import prod

from google.protobuf import text_format

from pycaffe_lite.errors import NetError
from pycaffe_lite.net import Net
from pycaffe_lite.net.deploy import on_inputs
from pycaffe_lite.schema import messages as pb
from tests.properties.blocks import BLOCKS, FORK_BLOCKS, head
from tests.support import inputs, layer

MOST_VALUES = 2500


class Sketch:
    """A net under construction. A `plain` one keeps to what Caffe 1.0 computes rightly."""

    def __init__(self, r, plain):
        self.plain, self.phase = plain, r.choice([pb.TRAIN, pb.TEST])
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
        blobs = on_inputs("", given, self.spec.layer[-1:], None).blobs
        self.shapes |= {top: blobs[top].shape for top in names}
        self.unread = [blob for blob in self.unread if blob not in bottoms.split()] + names
        if any(not 0 < prod(self.shapes[top]) <= MOST_VALUES for top in names):
            raise NetError("too large to be quick")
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
                return net.blobs["x"].shape
        return self.shapes["x"]


def random_net(r, plain=False, losses=True):
    sketch, blocks = Sketch(r, plain), BLOCKS if plain else BLOCKS + FORK_BLOCKS
    for _ in range(r.randint(1, 6)):
        any(sketch.attempt(r.choice(blocks), r) for _ in range(5))
    head(sketch, r, losses)
    return sketch

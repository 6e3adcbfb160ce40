"""Random scripts for `probes.play`. They read only what the passes before have defined."""

from itertools import pairwise

from pycaffe_lite.net import Net


def random_script(sketch, r):
    """A few rounds of passes, and then a look at everything."""
    net, script = Net.from_spec(sketch.spec), []
    for remaining in reversed(range(r.randint(1, 3))):
        writer = _Round(net, r, sketch.plain)
        if r.random() < 0.35:
            script.append(("reshape", "x", sketch.other_input_shape(r)))
        script += writer.forward()
        if r.random() < 0.25:
            script += writer.step()
        elif not remaining or r.random() < 0.6:
            script += writer.backward()
    places = [*net.blobs, *_parameters(net)]
    script += [("read", place, part) for place in places for part in ("data", "diff")]
    # In Caffe these share their bottom's memory, which a layer in place before them overwrites.
    views = [name for name in net.blobs if sketch.plain and name.startswith(("reshape", "flatten"))]
    return [step for step in script if step not in [("read", name, "diff") for name in views]]


def _parameters(net):
    return [(name, index) for name, blobs in net.params.items() for index in range(len(blobs))]


class _Round:
    """About half of all rounds touch only inputs and outputs, and so leave the backend free."""

    def __init__(self, net, r, plain):
        self.net, self.r, self.names = net, r, list(net.layer_dict)
        self.meddles = r.random() < 0.6
        # Caffe shares memory between more blobs, and saves other values for backward.
        self.actions = ["read"] if plain else ["read", "write"]

    def forward(self):
        yield "write", "x", "data"
        for first, last in self._spans():
            yield "forward", self.names[first], self.names[last]
            yield from self._touches(self._tops(self.names[: last + 1]), "data")
        if self.meddles and "write" in self.actions and self.r.random() < 0.4:
            start = self.r.randrange(1, len(self.names))
            # Layers in place would work on their own results, so those blobs get new values.
            again = set(self._tops(self.names[start:])) | {
                *self.net.bottom_names[self.names[start]]
            }
            yield from (("write", b, "data") for b in self._tops(self.names[:start]) if b in again)
            yield "forward", self.names[start], self.names[-1]
        yield from (("read", name, "data") for name in self.net.outputs)

    def step(self):
        yield from self._output_gradients()
        yield "step", 1, None
        yield from self._touches(list(self.net.blobs), "data")

    def backward(self):
        yield from self._output_gradients()
        for first, last in reversed(self._spans()):
            yield "backward", self.names[last], self.names[first]
            bottoms = [b for name in self.names[first:] for b in self.net.bottom_names[name]]
            yield from self._touches(bottoms, "diff")
        yield from self._touches(list(self.net.blobs), "data")

    def _output_gradients(self):
        weights = self.net.blob_loss_weights
        return [("write", name, "diff") for name in self.net.outputs if not weights[name]]

    def _spans(self):
        count = len(self.names)
        cuts = self.r.sample(range(1, count), min(count - 1, self.r.choice([0, 0, 1, 2])))
        cuts = [0, *sorted(cuts * self.meddles), count]
        return [(first, stop - 1) for first, stop in pairwise(cuts)]

    def _tops(self, layers):
        return list(dict.fromkeys(top for name in layers for top in self.net.top_names[name]))

    def _touches(self, blobs, part):
        for _ in range(self.r.randint(0, 3) * self.meddles):
            if self.net.params and self.r.random() < 0.25:
                place = self.r.choice(_parameters(self.net))
                yield self.r.choice(self.actions), place, self.r.choice(["data", "diff"])
            elif blobs:
                yield self.r.choice(self.actions), self.r.choice(blobs), part

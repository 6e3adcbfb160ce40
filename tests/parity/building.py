"""Parts of random cases."""

from tests.support import inputs, layer


def shape(r, axes, low=1, high=5):
    """With a batch of at least two: at one, Caffe's Scale has a fault."""
    return (r.randint(2, 3), *(r.randint(low, high) for _ in range(axes - 1)))


def any_axis(r, shape):
    """Counted from either end."""
    return r.randrange(-len(shape), len(shape))


def resized(shape, axis, size):
    return [size if i == axis % len(shape) else n for i, n in enumerate(shape)]


def flag(r):
    return r.choice(["true", "false"])


def one_layer(kind, settings="", tops="y", *, values=None, phase=0, backward=True, **shapes):
    """A case with one layer, named "it", that reads all of the inputs."""
    text = inputs(**shapes) + layer(kind, " ".join(shapes), tops, settings, name="it")
    text = "force_backward: true\n" * backward + text
    return {"net": text, "values": values or {}, "phase": phase, "backward": backward}

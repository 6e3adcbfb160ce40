"""Refusing a net that cannot fit in memory, before its blobs take any.

Only blobs are counted, not the kernels' scratch space, so no net that would fit is refused.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pycaffe_lite import backends
from pycaffe_lite.core import Layer, NetError
from pycaffe_lite.core.storage import Buffer
from pycaffe_lite.limits import require_memory, size_text
from pycaffe_lite.net.node import Node

Use = tuple[Layer, Buffer]


def weights(nodes: Sequence[Node]) -> Iterator[Use]:
    return ((node.layer, blob.values) for node in nodes for blob in node.layer.blobs)


def passes(nodes: Sequence[Node], *, backward: bool) -> Iterator[Use]:
    """The buffers that the passes use. None on a GPU, whose allocator refuses at once."""
    for node in () if backends.current().on_device else nodes:
        layer = node.layer
        # An in-place layer's hidden copy of its bottom is left out: a fused step may not make it.
        bottom = [node.top[i] if i in node.hidden else x for i, x in enumerate(node.bottom)]
        yield from ((layer, blob.values) for blob in (*bottom, *node.top, *layer.blobs))
        if backward and node.op.needs_backward:
            reached = [x for x, on in zip(bottom, node.op.propagate_down, strict=True) if on]
            reached += [blob for blob in layer.blobs if blob.needs_grad]
            yield from ((layer, blob.grads) for blob in reached)


def planned_pass(nodes: Sequence[Node]) -> Iterator[Use]:
    """The least that a compiled plan uses: the weights, and the blobs of its largest layer."""
    yield from weights(nodes)
    by_node = (list(passes([node], backward=False)) for node in nodes)
    yield from max(by_node, key=lambda uses: sum(buffer.count for _, buffer in uses))


def require_for_training(nets: Sequence[Sequence[Node]], updates: Iterable[Use]) -> None:
    """`nets` has the training net's nodes, and then each test net's."""
    if not backends.current().on_device:
        uses = [use for nodes in nets for use in passes(nodes, backward=nodes is nets[0])]
        require("training", [*uses, *updates])


def require(what: str, uses: Iterable[Use]) -> None:
    """Memory that blobs share, or that they have taken already, is not counted again."""
    needs: Counter[Layer] = Counter()
    counted = set()
    for layer, buffer in uses:
        if not (buffer.storage.has_memory or buffer.storage in counted):
            counted.add(buffer.storage)
            needs[layer] += buffer.count
    for largest, count in needs.most_common(1):
        size = backends.current().dtype.itemsize
        purpose = f"{what}, with {size_text(count * size)} for {largest},"
        require_memory(needs.total() * size, purpose, NetError)

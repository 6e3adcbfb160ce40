"""What the layers that propose and pool regions share, in ONNX."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from pycaffe_lite.core import Array, Shape
from pycaffe_lite.export.boxes import cells, decode, halves, suppress
from pycaffe_lite.export.onnx_graph import OnnxGraph, Size, Tensor
from pycaffe_lite.export.registry import compares, lowers, samples
from pycaffe_lite.layer_types.proposals import INCLUSIVE, Anchored, RegionProposal
from pycaffe_lite.layer_types.regions import CornerPooling, RegionPooling
from pycaffe_lite.net.comparing import relative_error

Taps = list[tuple[Tensor, Tensor]]
"""On one axis, each bin's two places in a table and their weights, all (regions, bins)."""


def lowers_proposals(kind: str) -> None:
    """Registers the lowering of a RegionProposal, and all that its check needs."""
    lowers(kind)(proposals)
    compares(kind, axis=0)(same_proposals)
    for bottom, sampler in enumerate((object_scores, small_offsets, image_info)):
        samples(kind, bottom)(sampler)


def proposals(g: OnnxGraph, layer: RegionProposal, *bottoms: Tensor) -> list[Tensor]:
    anchors, scores, offsets = by_anchor(g, layer, *bottoms)
    info = g.reshape(bottoms[2], [-1])
    boxes = clipped(g, decode(g, offsets, anchors, "CENTER_SIZE"), info)
    low, high = halves(g, boxes)
    smallest = g.affine(g.op("Gather", info, g.integers(layer.scale_places)), layer.min_size)
    is_large = g.op("GreaterOrEqual", g.affine(g.op("Sub", high, low), 1, 1), smallest)
    is_large = g.op("And", *(g.slice(is_large, 2, side, side + 1) for side in (0, 1)))
    picks = g.reshape(g.op("NonZero", g.reshape(is_large, [-1])), [-1])

    suppresses = layer.max_overlap < 1
    ranks = g.measure(picks, 0).at_most(layer.candidates if suppresses else layer.most)
    _, order = g.ops("TopK", 2, g.op("Gather", scores, picks), g.int64([ranks]))
    picks = g.op("Gather", picks, order)
    if suppresses:
        outlines = g.op("Add", g.op("Gather", boxes, picks, axis=1), g.floats(INCLUSIVE))
        passed = g.op("Expand", g.cast(g.floats(1), np.bool_), g.int64([1, 1, ranks]))
        kept = suppress(g, outlines, passed, ranks, layer.max_overlap, layer.most)
        picks = g.op("Gather", picks, kept)
    rows = g.op("Pad", g.reshape(boxes, [-1, 4]), g.int64([0, 1, 0, 0]))
    tops = rows, g.reshape(scores, [-1, *layer.score_axes])
    return [g.op("Gather", top, picks) for top in tops[: len(layer.spec.top)]]


def by_anchor(
    g: OnnxGraph, layer: Anchored, scores: Tensor, offsets: Tensor, info: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The outlines (1, count, 4), scores (count) and offsets (1, count, each), cell by cell."""
    g.watch(scores, offsets, info)
    shifts = g.affine(cells(g, *g.sizes(scores)[2:]), layer.stride)
    anchors = g.op(
        "Add", g.op("Concat", shifts, shifts, axis=2), g.floats(layer.anchors, "anchors")
    )
    objects = g.slice(scores, 1, len(layer.anchors))
    objects, offsets = (g.op("Transpose", x, perm=[0, 2, 3, 1]) for x in (objects, offsets))
    offsets = g.reshape(offsets, [1, -1, layer.offsets_each])
    return g.reshape(anchors, [1, -1, 4]), g.reshape(objects, [-1]), offsets


def clipped(g: OnnxGraph, boxes: Tensor, info: Tensor) -> Tensor:
    sides = g.op("Gather", g.reshape(info, [-1]), g.integers([1, 0, 1, 0]))
    return g.op("Relu", g.op("Min", boxes, g.affine(sides, 1, -1)))


def object_scores(layer: Anchored, shapes: Sequence[Shape], random: Generator) -> Array:
    return random.random(shapes[0])


def small_offsets(layer: Anchored, shapes: Sequence[Shape], random: Generator) -> Array:
    return random.normal(0, 0.3, shapes[1])


def image_info(layer: Anchored, shapes: Sequence[Shape], random: Generator) -> Array:
    """The image that the map covers. Its scales are below 1, so that small images have regions."""
    info = random.uniform(0.4, 0.9, shapes[2])
    info.flat[:2] = np.multiply(shapes[0][2:], layer.stride)
    return info


def same_proposals(layer: RegionProposal, found: Array, expected: Array) -> float | None:
    return relative_error(found, expected) if found.size or expected.size else None


def corner_sums(
    g: OnnxGraph,
    layer: CornerPooling,
    table: Tensor,
    shape: Sequence[Size],
    regions: Tensor,
    taps: Callable[[Tensor, Tensor, int], Taps],
) -> Tensor:
    """`shape` is the table's. `taps` gets the regions' first and last pixels on axis 0 or 1."""
    g.watch(regions)
    _, planes, rows, columns, channels = shape
    assert isinstance(planes, int)
    regions = g.reshape(regions, [-1, 5])
    image, x1, y1, x2, y2 = (g.op("Gather", regions, g.integers([i]), axis=1) for i in range(5))
    plane = g.op("Mul", _with_axes(g, g.cast(image, np.int64), 2), g.integers(planes))
    plane = g.op("Add", plane, g.integers(np.resize(np.arange(planes), layer.bins)))
    start, table = g.op("Mul", plane, g.int64([rows])), g.reshape(table, [-1, channels])

    def along(axis: int, taps: Taps, values_at: Callable[[Tensor], Tensor]) -> Tensor:
        terms = (
            g.op("Mul", values_at(_with_axes(g, place, axis)), _with_axes(g, weight, axis, 3))
            for place, weight in taps
        )
        return g.op("Add", *terms)

    def in_row(row: Tensor) -> Tensor:
        first = g.op("Mul", g.op("Add", start, row), g.int64([columns]))
        return along(1, across, lambda column: g.op("Gather", table, g.op("Add", first, column)))

    down, across = taps(y1, y2, 0), taps(x1, x2, 1)
    return g.op("Transpose", g.cast(along(2, down, in_row)), perm=[0, 3, 1, 2])


def _with_axes(g: OnnxGraph, x: Tensor, *axes: int) -> Tensor:
    """A Reshape would not do: with no regions, it cannot infer a size."""
    return g.op("Unsqueeze", x, g.integers(axes))


def regions_in_the_image(layer: RegionPooling, shapes: Sequence[Shape], random: Generator) -> Array:
    """Of the first two images: other layers may read the same regions from a smaller batch."""
    (images, _, height, width), count = shapes[0], shapes[1][0]
    corners = np.sort(random.random((count, 2, 2)), axis=1) * (width, height) / layer.scale
    rows = np.column_stack([random.integers(min(images, 2), size=count), corners.reshape(count, 4)])
    return rows.reshape(shapes[1])

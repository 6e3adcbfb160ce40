"""The part of a net that inference needs."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.roles import Role
from pycaffe_lite.errors import NetError
from pycaffe_lite.graph.graph import Graph, Op, Value
from pycaffe_lite.schema import messages as pb


class Inference(NamedTuple):
    graph: Graph
    outputs: list[str]
    """OpenCV gives a Caffe net's last output and an ONNX file's first, so the last comes first."""


def for_inference(graph: Graph, *, freeze_statistics: bool) -> Inference:
    """Drops the scorers and what follows them. What they judged becomes an output."""
    scorers, kept = graph.having(Role.SCORER), graph.rebuilt([])
    scores: set[Value] = set()
    for op in graph.ops:
        if op.is_a(Role.SCORER) or scores.intersection(op.bottoms):
            scores.update(op.tops)
        else:
            kept.add(op.layer.inference_spec(freeze_statistics))
    renamed = _add_predictions(kept, scorers, set(graph.latest))
    judged = {x.name for scorer in scorers for x in scorer.bottoms}
    predictions = {renamed.get(name, name) for name in _predictions(kept, scorers)}
    # A layer without tops, such as Silence, hides its bottoms, unless they are all there is.
    silenced = {x.name for op in kept.ops if not op.tops for x in op.bottoms}
    computed = set(computed_blobs(kept))
    outputs = computed & (set(kept.outputs) - judged | predictions) or computed & silenced
    if not outputs:
        raise NetError("the net computes nothing but losses and accuracies")
    last = next((name for name in _from_the_end(graph, renamed) if name in outputs), None)
    return Inference(kept, sorted(outputs, key=lambda name: (name != last, name)))


def computed_blobs(graph: Graph) -> list[str]:
    return [y.name for op in graph.ops if not op.is_a(Role.SOURCE) for y in op.tops]


def needed_for(graph: Graph, outputs: Collection[str]) -> Graph:
    wanted, kept = {graph.latest[name] for name in outputs}, []
    for op in reversed(graph.ops):
        if wanted.intersection(op.tops):
            kept.append(op.spec)
            wanted.update(op.bottoms)
    return graph.rebuilt(reversed(kept))


def read_inputs(graph: Graph) -> list[str]:
    """The sources' tops that some layer reads."""
    return [y.name for op in graph.having(Role.SOURCE) for y in op.tops if graph.readers[y]]


def on_inputs(graph: Graph, shapes: Mapping[str, Shape]) -> Graph:
    """With one Input layer for those blobs, in place of the sources but for any other constants."""
    if not shapes:
        raise NetError("the net's outputs depend on no input")
    inputs = pb.LayerParameter(name="input", type="Input", top=shapes, phase=pb.TEST)
    for top, shape in shapes.items():
        if 0 in shape:
            raise NetError(f"input '{top}' has no shape")
        inputs.input_param.shape.add().dim.extend(shape)
    constants = [op for op in graph.having(Role.CONSTANT) if shapes.keys().isdisjoint(op.spec.top)]
    others = [op for op in graph.ops if not op.is_a(Role.SOURCE)]
    return graph.rebuilt([inputs, *(op.spec for op in (*constants, *others))])


def _add_predictions(graph: Graph, scorers: list[Op], taken: set[str]) -> dict[str, str]:
    """Adds the Softmax that a loss implies, unless it is there. Returns their tops, by bottom."""
    renamed: dict[str, str] = {}
    for loss in reversed(scorers):  # The last is the main head, and gets the plain name.
        if (spec := loss.layer.prediction_spec()) is None or not loss.bottoms:
            continue
        scores, name = loss.bottoms[0].name, "prob"
        present = (op for op in reversed(graph.ops) if op.spec.bottom == [scores] and op.tops)
        if twin := next((op for op in present if op.spec.type == spec.type), None):
            renamed[scores] = twin.tops[0].name
            continue
        while name in taken:
            name = f"{scores}_{name}"
        taken.add(name)
        spec.MergeFrom(pb.LayerParameter(name=name, bottom=[scores], top=[name], phase=pb.TEST))
        renamed[scores] = graph.add(spec).tops[0].name
    return renamed


def _predictions(graph: Graph, scorers: list[Op]) -> Iterator[str]:
    """What the scorers judge, without their targets.

    A later bottom is a prediction too if the first is an input, or if it is another end of the
    layers that the first's inputs feed, as in a siamese net.
    """
    by_value, ends = graph.origins(), graph.outputs
    origins = {name: by_value[graph.latest[name]] for name in computed_blobs(graph)}
    for first, *others in (scorer.spec.bottom for scorer in scorers if scorer.bottoms):
        yield first
        for name in filter(origins.__contains__, others):
            if first not in origins or (name in ends and origins[name] & origins[first]):
                yield name


def _from_the_end(graph: Graph, renamed: dict[str, str]) -> Iterator[str]:
    """What each layer gives or, if it is dropped, what it was given."""
    for op in reversed(graph.ops):
        if op.is_a(Role.SCORER):
            yield from (renamed.get(name, name) for name in op.spec.bottom)
        else:
            yield from op.spec.top or op.spec.bottom

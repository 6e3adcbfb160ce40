"""The part of a net that inference needs."""

from collections.abc import Collection, Iterator, Mapping

from pycaffe_lite.core import NetError, Role, Shape
from pycaffe_lite.graph.graph import Graph, Op, Value
from pycaffe_lite.schema import messages as pb


def for_inference(graph: Graph, *, freeze_statistics: bool) -> tuple[Graph, list[str]]:
    """Drops the scorers and what follows them. What they judged becomes an output.

    Returns the outputs too. The net's last output is listed first, since by default OpenCV gives
    a Caffe net's last output but an ONNX file's first.
    """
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
    return kept, sorted(outputs, key=lambda name: (name != last, name))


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
    """Replaces the sources with one Input layer of those shapes. Constants not among them stay."""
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
    """Adds the Softmax that a loss implies, unless it is there.

    Returns the top of every Softmax, by its bottom: that top is the prediction, not the scores.
    """
    present = (op.spec for op in graph.having(Role.PROBABILITIES))
    renamed = {x: y for spec in present for x, y in zip(spec.bottom, spec.top, strict=False)}
    for loss in reversed(scorers):  # The last is the main head, and gets the plain name.
        spec = loss.layer.prediction_spec()
        if spec is None or not loss.bottoms or loss.bottoms[0].name in renamed:
            continue
        scores, name = loss.bottoms[0].name, "prob"
        while name in taken:
            name = f"{scores}_{name}"
        taken.add(name)
        spec.MergeFrom(pb.LayerParameter(name=name, bottom=[scores], top=[name], phase=pb.TEST))
        renamed[scores] = graph.add(spec).tops[0].name
    return renamed


def _predictions(graph: Graph, scorers: list[Op]) -> Iterator[str]:
    """What the scorers judge, without their targets.

    That is a scorer's first bottom. A later bottom counts too if the first is raw data, or if both
    are computed from the same input and nothing else reads the later one, as in a siamese net.
    """
    by_value, ends = graph.origins(), graph.outputs
    origins = {name: by_value[graph.latest[name]] for name in computed_blobs(graph)}
    for first, *others in (scorer.spec.bottom for scorer in scorers if scorer.bottoms):
        yield first
        for name in filter(origins.__contains__, others):
            if first not in origins or (name in ends and origins[name] & origins[first]):
                yield name


def _from_the_end(graph: Graph, renamed: dict[str, str]) -> Iterator[str]:
    """Blob names from the last layer backwards: tops, or the bottoms of a layer that is dropped."""
    for op in reversed(graph.ops):
        if op.is_a(Role.SCORER):
            yield from (renamed.get(name, name) for name in op.spec.bottom)
        else:
            yield from op.spec.top or op.spec.bottom

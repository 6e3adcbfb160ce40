"""An export in int8 or fp16, and its trial against the float32 file."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import median

import onnx

from pycaffe_lite.core.random import private_stream
from pycaffe_lite.errors import ExportError, FileError, NetError
from pycaffe_lite.export.agreement import Agreement
from pycaffe_lite.export.fp16 import out_of_range, to_fp16
from pycaffe_lite.export.model import Model
from pycaffe_lite.export.onnx_file import Arrays, OnnxFile
from pycaffe_lite.export.onnx_graph import OnnxGraph
from pycaffe_lite.export.options import Options
from pycaffe_lite.export.pictures import PictureReader, pictures_in
from pycaffe_lite.export.scoring import NetData, NoDataError, Scorers
from pycaffe_lite.export.sparse_weights import compact
from pycaffe_lite.export.stripping import Stripped
from pycaffe_lite.export.trunk import find_trunk
from pycaffe_lite.net.evaluation import Evaluation
from pycaffe_lite.schema import messages as pb

_SAMPLES, _TEST_BATCHES = 500, 50
_SCORE_DROP, _AGREEMENT_DROP = 1, 5
_MOST_VALUES = 2**18
"""In one run on samples. Such a run keeps every layer's results."""
_TIMED_RUNS, _TIMED_SECONDS = 200, 1


@dataclass(frozen=True)
class Comparison:
    """Each pair has the float32 file's figure first."""

    precision: str
    sizes: tuple[int, int]
    seconds: tuple[float, float]
    """The median time for one sample, or for one batch of a fixed size."""
    scores: dict[str, tuple[float, float]]
    """The net's accuracies and mAP, if it has TEST data."""
    agreements: dict[str, tuple[float, str]]
    """By output, the share that stayed the same, and of what: classes, boxes or values."""
    samples: int
    """How many the scores and agreements are from."""
    kept_in_float: list[str]
    """The layers whose values half precision cannot hold."""

    def lines(self) -> Iterator[str]:
        rows = {f"On {self.samples:,} samples": ["float32", self.precision]}
        rows["  size"] = [f"{size / 1000:,.0f} kB" for size in self.sizes]
        rows["  time of a run"] = [f"{seconds * 1000:.3f} ms" for seconds in self.seconds]
        rows |= {f"  {name}": [f"{x:.2%}" for x in pair] for name, pair in self.scores.items()}
        for name, (share, unit) in self.agreements.items():
            rows[f"  same {unit} in {name!r}"] = ["", f"{share:.2%}"]
        width = max(map(len, rows))
        yield from (f"{title:<{width}} {a:>12} {b:>12}" for title, (a, b) in rows.items())
        if self.kept_in_float:
            yield f"  Still in float32, for their range: {', '.join(self.kept_in_float)}"

    def refuse_drop(self, limit: float | None) -> None:
        """Scores count if there are any, and agreement if not."""
        drops = {f"'{name}'": before - after for name, (before, after) in self.scores.items()}
        if limit is None:
            limit = _SCORE_DROP if drops else _AGREEMENT_DROP
        drops = drops or {
            f"agreement on the {unit} in '{name}'": 1 - share
            for name, (share, unit) in self.agreements.items()
        }
        what, drop = max(drops.items(), key=lambda item: item[1])
        if round(100 * drop, 4) > limit:  # Scores are float32, and a drop may equal the limit.
            raise ExportError(
                f"in {self.precision}, {what} falls by {100 * drop:.2f} points on "
                f"{self.samples:,} samples, and the limit is {limit:g}; --max_drop changes it"
            )


@private_stream()
def narrowed(
    stripped: Stripped,
    model: Model,
    graph: OnnxGraph,
    options: Options,
    cut: Callable[[bytes], bytes] | None,
) -> tuple[bytes, Comparison]:
    """The files are judged before any `cut`, and measured after it."""
    precision, original = str(options.get("precision")), OnnxFile(model.content, "the net")
    data = _Data(stripped, original, options)
    proto = onnx.load_from_string(model.content)
    made = (node for node in graph.nodes if node.outputs[0] in model.names)
    layers = {model.names[node.outputs[0]]: node.scope for node in made}
    delicate = {node for node, layer in layers.items() if layer in graph.delicate}
    if not (trunk := find_trunk(proto.graph, delicate)):
        raise ExportError(f"the net has no convolution or product to run in {precision}")

    feeds, unfit = (feed for x in data.samples() for feed in original.feeds(x)), []
    if precision == "int8":
        from pycaffe_lite.export.int8 import to_int8  # The quantiser is slow to import.

        proto = to_int8(proto, trunk, feeds)
    else:
        nodes = out_of_range(proto, trunk, feeds)
        unfit = list(dict.fromkeys(layers[node.name] for node in trunk if node.name in nodes))
        if not (fit := {node.name for node in trunk if layers[node.name] not in unfit}):
            raise ExportError("no layer's values fit the range of fp16")
        to_fp16(proto.graph, fit)

    contents = [_stored(x, options) for x in (onnx.load_from_string(model.content), proto)]
    Model(contents[1], [], {}).validate()
    files = [original, OnnxFile(contents[1], f"the {precision} graph")]
    scores, agreements, count = _judge(files, data)
    if cut:
        contents = list(map(cut, contents))
        files = [OnnxFile(content, "the graph without suppression") for content in contents]
    sizes = len(contents[0]), len(contents[1])
    seconds = _time(files, data)
    comparison = Comparison(precision, sizes, seconds, scores, agreements, count, unfit)
    comparison.refuse_drop(options.get("max_drop"))
    return contents[1], comparison


def _stored(model: onnx.ModelProto, options: Options) -> bytes:
    if not options.get("dense_weights"):
        compact(model.graph)
    content: bytes = model.SerializeToString()
    return content


class _Data:
    """Samples to take ranges from, and others to judge by."""

    def __init__(self, stripped: Stripped, file: OnnxFile, options: Options) -> None:
        def opened(phase: int) -> NetData:
            return NetData(stripped.original, stripped.net.defined_in, phase, file)

        first, *others = file.inputs.values()
        self.splits = not others and isinstance(first.dims[0], str)
        """Whether any part of a batch can run alone."""
        self._batches = options.get("iterations") or _TEST_BATCHES
        self.test: NetData | None = None
        self._train: NetData | None = None
        if (folder := options.get("calibration")) is not None:
            self._paths, self._reader = (
                pictures_in(folder),
                PictureReader(file, stripped.net.defined_in),
            )
            with suppress(NoDataError, FileError):  # A published net's data is seldom at hand.
                self.test = opened(pb.TEST)
            return
        try:
            self._train = opened(pb.TRAIN)
            with suppress(NoDataError):
                self.test = opened(pb.TEST)
        except (NoDataError, FileError) as error:
            raise ExportError(
                f"{error}. {options.get('precision')} needs data: export the training net, or give "
                "a folder of typical pictures as --calibration"
            ) from None

    def samples(self) -> Iterator[Arrays]:
        if not self._train:
            # Pictures that also judge the file are not all used for its ranges.
            step = max(1 if self.test else 2, -(-len(self._paths) // _SAMPLES))
            yield from (self._reader(path).batch for path in self._paths[::step])
            return
        count = 0
        for batch in map(self._train.for_file, self._train):
            first = next(iter(batch.values()))
            if self.splits:
                step = max(1, _MOST_VALUES * len(first) // first.size)
                for start in range(0, len(first), step):
                    yield {name: x[start : start + step] for name, x in batch.items()}
            else:
                yield batch
            if (count := count + len(first)) >= _SAMPLES:
                return

    def trials(self) -> Iterable[tuple[Arrays, Arrays]]:
        """Each of the net's batches, if it has any, with the file's."""
        if source := self.test or self._train:
            return ((batch, source.for_file(batch)) for batch in islice(source, self._batches))
        return (({}, self._reader(path).batch) for path in self._paths)


def _judge(
    files: list[OnnxFile], data: _Data
) -> tuple[dict[str, tuple[float, float]], dict[str, tuple[float, str]], int]:
    tallies = {name: Agreement(files[0].lists_boxes(name)) for name in files[0].outputs}
    judges: list[tuple[Scorers, Evaluation]] = []
    count = 0
    for batch, inputs in data.trials():
        results = [file.run(inputs) for file in files]
        if data.test and not count:
            with suppress(NetError):  # No scorer reads these outputs.
                both = [Scorers(data.test.graph, batch, results[0]) for _ in files]
                judges = [(scorers, Evaluation(scorers.net)) for scorers in both]
        for (scorers, evaluation), outputs in zip(judges, results, strict=False):
            scorers.take(batch, outputs)
            evaluation.run_batch()
        for name, tally in tallies.items():
            tally.add(results[1][name], results[0][name])
        count += len(next(iter(inputs.values())))

    scores = {}
    for before, after in zip(*(evaluation.outputs for _, evaluation in judges), strict=True):
        # A score of 0 cannot fall, so it proves nothing.
        if before.values.size == 1 and not before.loss_weight and 0 < before.values[0] <= 1:
            scores[before.name] = before.values.item(), after.values.item()
    agreements = {name: (x.share, x.unit) for name, x in tallies.items() if x.share is not None}
    if not (scores or agreements):
        raise ExportError(
            "the float32 graph finds nothing in the data, so there is nothing to compare; "
            "check the pictures, the mean and the scale"
        )
    return scores, agreements, count


def _time(files: list[OnnxFile], data: _Data) -> tuple[float, float]:
    """The files take turns, so that other work on the machine slows both alike."""
    sample = {name: x[:1] if data.splits else x for name, x in next(data.samples()).items()}
    feed = next(files[0].feeds(sample))
    times: list[list[float]] = [[], []]
    while len(times[0]) < 3 or (len(times[0]) < _TIMED_RUNS and sum(times[0]) < _TIMED_SECONDS):
        for file, taken in zip(files, times, strict=True):
            start = time.perf_counter()
            file.session.run(None, feed)
            taken.append(time.perf_counter() - start)
    return median(times[0]), median(times[1])

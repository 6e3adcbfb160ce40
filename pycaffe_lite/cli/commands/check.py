"""Report all the problems of a net or a solver, and list its layers. Needs no data."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.checking import check
from pycaffe_lite.checking.report import NetSummary
from pycaffe_lite.cli import options
from pycaffe_lite.cli.tables import table
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.logs import printable
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.overrides import parse_overrides


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a net's or a solver's prototxt")
    options.add_shape_argument(parser)
    parser.add_argument("--phase", choices=pb.PHASE_NAMES, help="(default: both)")
    options.add_set_argument(parser)
    options.add_state_arguments(parser)


def run(args: Namespace) -> None:
    phase = pb.PHASE_NAMES.index(args.phase) if args.phase else None
    shapes, overrides, state = dict(args.shape), parse_overrides(args.set), options.net_state(args)
    report = check(args.file, shapes=shapes, phase=phase, overrides=overrides, **state)
    lines = [f"error: {problem}" for problem in report.problems]
    lines += [f"note: {note}" for note in report.notes]
    for net in report.nets:
        lines += ["", *_table(net)]
    if unknown := dict.fromkeys(name for net in report.nets for name in _unknown_inputs(net)):
        flags = " ".join(f"--shape {name}=N,..." for name in unknown)
        lines += ["", f"Shapes marked ? are unknown and unchecked. To check them, add {flags}"]
    print("\n".join(map(printable, lines)).lstrip("\n"), end="\n\n", flush=True)
    if count := len(report.problems):
        raise CaffeError(f"{args.file} has {count} problem{'s' * (count > 1)}, listed at the top")
    print("No problems found.")


def _table(net: NetSummary) -> Iterator[str]:
    rows = [("layer", "type", "tops", "parameters", "multiply-adds")]
    for layer in net.layers:
        tops = ", ".join(
            _sizes(shape) if name == layer.name else f"{name}: {_sizes(shape)}"
            for name, shape in layer.tops.items()
        )
        counts = _total([layer.parameters]), _total([layer.multiply_adds])
        rows.append((layer.name, layer.type, tops, *counts))
    parameters = _total([layer.parameters for layer in net.layers])
    rows.append(("total", "", "", parameters, _total([x.multiply_adds for x in net.layers])))
    yield net.title
    yield from table(rows, text_columns=3)


def _sizes(shape: Shape | None) -> str:
    return "?" if shape is None else " x ".join(map(str, shape)) or "scalar"


def _total(counts: Sequence[int | None]) -> str:
    known = sum(filter(None, counts))
    return " + ".join([f"{known:,}"] * bool(known) + ["?"] * (None in counts))


def _unknown_inputs(net: NetSummary) -> Iterator[str]:
    for layer in net.layers:
        if layer.takes_shapes:
            yield from (name for name, shape in layer.tops.items() if shape is None)

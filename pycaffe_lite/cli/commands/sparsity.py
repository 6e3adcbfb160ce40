"""Count the zeros, dead units and multiply-adds of trained weights, by layer."""

import json
from argparse import SUPPRESS, ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from pycaffe_lite.cli import options
from pycaffe_lite.cli.figures import figure_in
from pycaffe_lite.cli.tables import table
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.logs import printable
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.sparsity.census import NEAR_ZERO, Counts, SparsityReport, measure_sparsity
from pycaffe_lite.sparsity.histograms import draw_histograms

_HEADINGS = ("layer", "weights", "zeros", "", f"others < {NEAR_ZERO:g}", "dead units")


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_arguments(parser, weights=False)
    parser.add_argument(
        "--weights",
        required=True,
        type=options.file_list,
        action="extend",
        metavar="FILES",
        help="one .caffemodel, or several to compare, with commas or spaces between",
    )
    parser.add_argument("more_weights", nargs="*", help=SUPPRESS)
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw histograms in this picture")


def run(args: Namespace) -> None:
    paths = *args.weights, *args.more_weights
    nets = {path: options.load_net(args, pb.TEST, [path]) for path in paths}
    if args.plot:
        refuse_overwriting(args.plot, [args.model, *nets])
        names = _short_names(list(nets))
        with figure_in(args.plot) as figure:
            draw_histograms(figure, dict(zip(names, nets.values(), strict=True)))
    reports = {path: measure_sparsity(net) for path, net in nets.items()}
    if args.json:
        documents = {p: {**asdict(r), "total": asdict(r.total)} for p, r in reports.items()}
        print(json.dumps(documents, indent=2))
    else:
        print("\n\n".join(f"{printable(path)}\n{_table(r)}" for path, r in reports.items()))


def _short_names(paths: list[str]) -> list[str]:
    stems = [Path(path).stem for path in paths]
    return list(map(printable, stems if len(set(stems)) == len(paths) else paths))


def _table(report: SparsityReport) -> str:
    rows = [_row(*item) for item in (*report.layers.items(), ("total", report.total))]
    return "\n".join(table([(*_HEADINGS, "multiply-adds", "by nonzeros"), *rows], text_columns=1))


def _row(name: str, counts: Counts) -> tuple[str, ...]:
    return (
        name,
        f"{counts.weights:,}",
        f"{counts.zeros:,}",
        f"{counts.zeros / max(1, counts.weights):.1%}",
        f"{counts.near_zeros:,}",
        f"{counts.dead_units:,} of {counts.units:,}",
        f"{counts.multiply_adds:,}",
        f"{counts.nonzero_multiply_adds:,}",
    )

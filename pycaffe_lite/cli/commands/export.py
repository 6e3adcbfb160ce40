"""Write a trained net as an ONNX file, after checking it in ONNX Runtime."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.export import export_files
from pycaffe_lite.logs import printable


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", metavar="FILE", help="the net's prototxt (default: what the weights hold)")
    help = "its .caffemodel files, comma-separated"
    add("--weights", required=True, type=options.file_list, metavar="FILES", help=help)
    options.add_state_arguments(parser)
    add("--output", required=True, metavar="FILE", help="the .onnx file to write")
    add("--outputs", type=options.comma_list, metavar="BLOBS", help="the outputs, comma-separated")
    options.add_shape_argument(parser)
    add("--fixed_batch", action="store_true", help="take only the inputs' shapes and batch size")
    help = "take any height and width, or fail (default: if the net does, unless fixed)"
    add("--dynamic", action="store_true", help=help)
    options.add_labels_argument(parser)
    add("--no_suppression", action="store_true", help="a detector gives all its boxes and scores")
    add("--dense_weights", action="store_true", help="store every zero of a sparse net")

    group = parser.add_argument_group("preprocessing to build in: (x[order] - mean) * scale")
    add = group.add_argument
    add("--preprocess", action="store_true", help="the mean and scale of the data layer")
    add("--channel_order", type=_integers, metavar="ORDER", help="2,1,0 turns RGB into BGR")
    options.add_mean_and_scale(group)
    add("--uint8", action="store_true", help="take NHWC bytes; implies --preprocess")

    group = parser.add_argument_group("a smaller file, judged against the float32 one")
    choice = group.add_mutually_exclusive_group().add_argument
    for name, help in ("int8", "8-bit integers"), ("fp16", "half-precision floats"):
        choice(f"--{name}", dest="precision", action="store_const", const=name, help=help)
    add = group.add_argument
    add("--calibration", metavar="DIR", help="typical pictures (default: the net's TRAIN data)")
    help = "the batches of TEST data that judge it (default: 50)"
    add("--iterations", type=options.positive, metavar="N", help=help)
    help = "the points that it may lose (default: 1 of a score, or else 5 of agreement)"
    add("--max_drop", type=float, metavar="POINTS", help=help)


def _integers(text: str) -> list[int]:
    if not (items := options.comma_list(text)) or not all(map(str.isdecimal, items)):
        raise ArgumentTypeError(f"'{text}' is not whole numbers with commas between")
    return list(map(int, items))


def run(args: Namespace) -> None:
    report = export_files(
        args.model,
        args.weights,
        args.output,
        **options.net_state(args),
        outputs=args.outputs,
        shapes=dict(args.shape),
        dynamic=args.dynamic or None,
        fixed_batch=args.fixed_batch,
        preprocess=args.preprocess,
        channel_order=args.channel_order,
        mean=args.mean,
        scale=args.scale,
        uint8=args.uint8,
        labels=args.labels,
        suppression=not args.no_suppression,
        dense_weights=args.dense_weights,
        precision=args.precision,
        calibration=args.calibration,
        iterations=args.iterations,
        max_drop=args.max_drop,
    )
    print(f"Wrote {report.path}")
    for kind, tensors in (("input", report.inputs), ("output", report.outputs)):
        for name, dims in tensors.items():
            print(printable(f"  {kind} {name!r}: {' x '.join(map(str, dims)) or 'scalar'}"))
    if report.fixed_because:
        print(printable(f"  The graph takes no other height or width: {report.fixed_because}"))
    subject = "In float32, ONNX Runtime" if report.comparison else "ONNX Runtime"
    print(f"{subject} matches the net to {report.error:.1e}, relative.")
    if report.comparison:
        print(*map(printable, report.comparison.lines()), sep="\n")
    for name, topics in report.feeding.items():
        print(printable(f"How to feed {name!r}:"))
        for topic, advice in topics.items():
            print(printable(f"  {topic:<9} {advice}"))

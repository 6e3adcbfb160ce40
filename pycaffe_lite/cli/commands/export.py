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
    group = parser.add_argument_group("preprocessing to build in: (x[order] - mean) * scale")
    add = group.add_argument
    add("--preprocess", action="store_true", help="the mean and scale of the data layer")
    add("--channel_order", type=_integers, metavar="ORDER", help="2,1,0 turns RGB into BGR")
    add("--mean", type=_numbers_or_file, help="a value, one for each channel, or a .binaryproto")
    add("--scale", type=_numbers, help="a value, or one for each channel")


def _integers(text: str) -> list[int]:
    if not (items := options.comma_list(text)) or not all(map(str.isdecimal, items)):
        raise ArgumentTypeError(f"'{text}' is not whole numbers with commas between")
    return list(map(int, items))


def _numbers(text: str) -> list[float]:
    try:
        return list(map(float, text.split(",")))
    except ValueError:
        raise ArgumentTypeError(f"'{text}' is not numbers with commas between") from None


def _numbers_or_file(text: str) -> list[float] | str:
    try:
        return _numbers(text)
    except ArgumentTypeError:
        return text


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
    )
    print(f"Wrote {report.path}")
    for kind, tensors in (("input", report.inputs), ("output", report.outputs)):
        for name, dims in tensors.items():
            print(printable(f"  {kind} {name!r}: {' x '.join(map(str, dims)) or 'scalar'}"))
    if report.fixed_because:
        print(printable(f"  The graph takes no other height or width: {report.fixed_because}"))
    for name, steps in report.built_in.items():
        print(f"  The graph preprocesses {name!r} with {steps}")
    for name, transform in report.preprocessing.items():
        if name not in report.built_in:
            print(f"  The graph does not preprocess {name!r}. Its data layer had: {transform}")
        elif not args.preprocess:
            print(f"  That is all that it does. The data layer of {name!r} had: {transform}")
    print(f"ONNX Runtime matches the net to {report.error:.1e}, relative.")

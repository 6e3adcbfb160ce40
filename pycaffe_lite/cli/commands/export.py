"""Write a trained net as an ONNX file, after checking it in ONNX Runtime."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.export import export_onnx
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.schema import messages as pb


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_arguments(parser, weights=True)
    parser.add_argument("--output", required=True, metavar="FILE", help="the .onnx file to write")


def run(args: Namespace) -> None:
    refuse_overwriting(args.output, inputs=(args.model, *args.weights))
    report = export_onnx(options.load_net(args, pb.TEST), args.output)
    print(f"Wrote {report.path}")
    for kind, tensors in (("input", report.inputs), ("output", report.outputs)):
        for name, dims in tensors.items():
            print(f"  {kind} {name!r}: {' x '.join(map(str, dims)) or 'scalar'}")
    for name, transform in report.preprocessing.items():
        print(f"  The graph does not preprocess {name!r}. Its data layer had: {transform}")
    print(f"ONNX Runtime matches the net to {report.error:.1e}, relative.")

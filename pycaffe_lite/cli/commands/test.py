"""Score trained weights: the mean of each output over some batches, or a detector's mAP."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pycaffe_lite.cli import gflags, options
from pycaffe_lite.core.metrics import metric_faults
from pycaffe_lite.dialects import settle
from pycaffe_lite.errors import DeviceError, SolverError
from pycaffe_lite.logs import log, log_remarks, output_lines
from pycaffe_lite.net.evaluation import Evaluation
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_arguments(parser, weights=False)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    help = "its .caffemodel files, comma-separated"
    add("--weights", type=options.file_list, metavar="FILES", help=help)
    add("--onnx", metavar="FILE", help="an export, to score in place of the net's own layers")
    options.add_iterations_argument(parser, "batches")
    options.add_device_arguments(parser)
    help = "a detector's average precision: 11point, MaxIntegral or Integral (the default)"
    parser.add_argument("--ap_version", metavar="NAME", help=help)
    gflags.add_switch(parser, "show_per_class_result", "log that of each class too")


def run(args: Namespace) -> None:
    settings = pb.SolverParameter(
        ap_version=args.ap_version, show_per_class_result=args.show_per_class_result
    )
    if fault := next(metric_faults(settings), None):
        raise SolverError(fault)
    if args.onnx and args.gpu:
        raise DeviceError("--onnx runs the file on the CPU; leave out --gpu")
    options.select_device(args)
    evaluation = (_of_export if args.onnx else _of_weights)(args, settings)
    log(f"Running for {args.iterations} iterations.")
    for batch in range(args.iterations):
        for output in evaluation.run_batch():
            for value in output.values:
                log(f"Batch {batch}, {output.name} = {value:g}")
    log(f"Loss: {evaluation.loss:g}")
    log_remarks(outputs := evaluation.outputs)
    for line in output_lines(outputs):
        log(line)


def _of_weights(args: Namespace, settings: pb.SolverParameter) -> Evaluation:
    return Evaluation(options.load_net(args, pb.TEST), settings)


def _of_export(args: Namespace, settings: pb.SolverParameter) -> Evaluation:
    # ONNX Runtime is slow to import.
    from pycaffe_lite.export.onnx_file import OnnxFile
    from pycaffe_lite.export.scoring import FileEvaluation, NetData

    spec, file = read_net(args.model), OnnxFile.read(args.onnx)
    spec.state.MergeFrom(pb.NetState(level=args.level, stage=args.stage))
    settle(spec, args.fork)
    evaluation = FileEvaluation(file, NetData(spec, Path(args.model), pb.TEST, file), settings)
    for remark in evaluation.remarks:
        log(remark.text, severity="W" if remark.is_warning else "I")
    return evaluation

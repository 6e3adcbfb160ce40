"""Rewrite an old net's prototxt in today's format."""

from argparse import Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.logs import log
from pycaffe_lite.schema.text import read_net, write_prototxt

add_arguments = options.add_conversion_arguments


def run(args: Namespace) -> None:
    refuse_overwriting(args.output, [args.input])
    write_prototxt(args.output, read_net(args.input))
    log(f"Wrote upgraded NetParameter text proto to {args.output}")

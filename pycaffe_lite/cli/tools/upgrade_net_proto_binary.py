"""Rewrite an old .caffemodel in today's format."""

from argparse import Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.logs import log
from pycaffe_lite.schema.binary import read_binary_net, write_message

add_arguments = options.add_conversion_arguments


def run(args: Namespace) -> None:
    refuse_overwriting(args.output, [args.input])
    write_message(args.output, read_binary_net(args.input))
    log(f"Wrote upgraded NetParameter binary proto to {args.output}")

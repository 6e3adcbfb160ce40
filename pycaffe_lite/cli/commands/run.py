"""Run a Python script that was written for pycaffe, unchanged."""

import sys
from argparse import PARSER, ArgumentParser, Namespace

from pycaffe_lite.compat.scripts import run_script
from pycaffe_lite.files import read_bytes
from pycaffe_lite.logs import init_log


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--log", action="store_true", help="log training, as Caffe does")
    parser.add_argument("words", nargs=PARSER, metavar="SCRIPT", help="and then its arguments")


def run(args: Namespace) -> None:
    script, *arguments = args.words
    read_bytes(script)  # For a short message if it cannot be read.
    if args.log:
        init_log()
    try:
        run_script(script, arguments)
    except Exception as error:
        # A script's author needs its traceback, whatever the error, but not our way into it.
        frame = error.__traceback__
        while frame and frame.tb_frame.f_code.co_filename != script:
            frame = frame.tb_next
        sys.excepthook(type(error), error.with_traceback(frame), frame)
        raise SystemExit(1) from None

"""Run a Python script that was written for pycaffe, unchanged."""

import sys
from argparse import PARSER, ArgumentParser, Namespace

from pycaffe_lite.backends.threads import set_num_threads
from pycaffe_lite.cli import options
from pycaffe_lite.compat.python2.importing import is_only_python2, suggesting_python2
from pycaffe_lite.compat.python2.syntax import load_fissix
from pycaffe_lite.compat.scripts import run_script
from pycaffe_lite.logs import init_log


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--log", action="store_true", help="log training, as Caffe does")
    options.add_python2_argument(parser)
    options.add_threads_argument(parser)
    parser.add_argument("words", nargs=PARSER, metavar="SCRIPT", help="and then its arguments")


def run(args: Namespace) -> None:
    script, *arguments = args.words
    python2 = is_only_python2(script) or args.python2
    if python2:
        load_fissix()  # For a short message if it is missing.
    set_num_threads(args.threads)
    if args.log:
        init_log()
    try:
        with suggesting_python2():
            run_script(script, arguments, python2=python2)
    except Exception as error:
        # A script's author needs its traceback, whatever the error, but not our way into it.
        frame = error.__traceback__
        while frame and frame.tb_frame.f_code.co_filename != script:
            frame = frame.tb_next
        sys.excepthook(type(error), error.with_traceback(frame), frame)
        raise SystemExit(1) from None

"""Make a database from a list of image files and their labels."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import gflags, options
from pycaffe_lite.data.images import checked_size
from pycaffe_lite.data.imageset import convert_imageset
from pycaffe_lite.logs import log

_FILES_PER_LINE = 1000


def add_arguments(parser: ArgumentParser) -> None:
    add_image_arguments(parser, "a name and a label on each line")


def add_image_arguments(parser: ArgumentParser, about_list: str) -> None:
    parser.add_argument("root_folder", metavar="ROOTFOLDER", help="what the names start from")
    parser.add_argument("list_file", metavar="LISTFILE", help=about_list)
    parser.add_argument("database", metavar="DB_NAME", help="the database to create")
    options.add_database_kind(parser)
    gflags.add_switch(parser, "gray", "store one channel, not three")
    gflags.add_switch(parser, "shuffle", "store the images in a random order")
    for side in ("height", "width"):
        parser.add_argument(
            f"--resize_{side}", type=int, default=0, metavar="N", help=f"the {side} to resize to"
        )
    gflags.add_switch(parser, "check_size", "require all the images to have one size")
    gflags.add_switch(parser, "encoded", "store image files, not their pixels")
    parser.add_argument("--encode_type", default="", metavar="TYPE", help="encode as png, jpg...")


def run(args: Namespace) -> None:
    count = convert_imageset(
        args.root_folder,
        args.list_file,
        args.database,
        backend=args.backend,
        gray=args.gray,
        shuffle=args.shuffle,
        size=checked_size(args.resize_height, args.resize_width, "resize"),
        check_size=args.check_size,
        encoding=args.encode_type if args.encoded or args.encode_type else None,
        on_progress=report_progress,
    )
    log(f"Wrote {count:,} images to {args.database}")


def report_progress(count: int) -> None:
    if count % _FILES_PER_LINE == 0:
        log(f"Processed {count} files.")

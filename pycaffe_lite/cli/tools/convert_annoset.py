"""Make a database for a detector from a list of images and their annotation files."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import gflags
from pycaffe_lite.cli.tools.convert_imageset import add_image_arguments, report_progress
from pycaffe_lite.data.annoset import Annoset
from pycaffe_lite.data.annotations import READERS, read_label_map
from pycaffe_lite.data.images import checked_size
from pycaffe_lite.errors import FileError
from pycaffe_lite.logs import log


def add_arguments(parser: ArgumentParser) -> None:
    add_image_arguments(parser, "an image and its annotation file on each line")
    add = parser.add_argument
    help = "boxes from files, or a label on each line (default: boxes, if there is a label map)"
    add("--anno_type", type=str.lower, choices=["classification", "detection"], help=help)
    help = "the annotation files' format (default: xml)"
    add("--label_type", type=str.lower, choices=READERS, default="xml", help=help)
    add("--label_map_file", metavar="FILE", help="the label of each name, as a LabelMap")
    gflags.add_switch(parser, "check_label", "refuse a label map that has a name twice")
    add("--min_dim", type=int, default=0, metavar="N", help="enlarge until the short side has N")
    add("--max_dim", type=int, default=0, metavar="N", help="shrink until the long side has N")


def run(args: Namespace) -> None:
    has_boxes = args.anno_type == "detection" if args.anno_type else bool(args.label_map_file)
    labels = None
    if has_boxes and args.label_map_file:
        labels = read_label_map(args.label_map_file, strict=args.check_label)
    elif has_boxes and args.label_type != "txt":
        raise FileError(f"--label_type {args.label_type} needs a --label_map_file")
    annoset = Annoset(
        label_type=args.label_type if has_boxes else None,
        labels=labels,
        gray=args.gray,
        size=checked_size(args.resize_height, args.resize_width, "resize"),
        min_dim=max(0, args.min_dim),
        max_dim=max(0, args.max_dim),
        encoding=args.encode_type if args.encoded or args.encode_type else None,
    )
    count = annoset.convert(
        args.root_folder,
        args.list_file,
        args.database,
        backend=args.backend,
        shuffle=args.shuffle,
        check_size=args.check_size,
        on_progress=report_progress,
    )
    log(f"Wrote {count:,} images to {args.database}")

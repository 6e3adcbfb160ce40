"""Print the top classes of pictures, or the boxes that a detector finds in them."""

import json
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from pycaffe_lite.backends.threads import set_num_threads
from pycaffe_lite.cli import options
from pycaffe_lite.data.images import encode_image
from pycaffe_lite.errors import FileError
from pycaffe_lite.export import export_files
from pycaffe_lite.files import read_bytes, write_bytes
from pycaffe_lite.logs import log, printable

if TYPE_CHECKING:
    from pycaffe_lite.export.prediction import Finding


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("images", nargs="+", metavar="IMAGE", help="a picture of any size, or a folder of them")
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either("--onnx", metavar="FILE", help="an export")
    help = "or .caffemodel files, comma-separated"
    either("--weights", type=options.file_list, metavar="FILES", help=help)
    add("--model", metavar="FILE", help="their prototxt (default: what the weights hold)")
    options.add_state_arguments(parser)
    options.add_shape_argument(parser)
    options.add_labels_argument(parser)
    help = "the most to list (default: 5 classes, or all boxes)"
    add("--top", type=options.positive, metavar="N", help=help)
    help = "the least score of a box (default: 0.5)"
    add("--threshold", type=float, default=0.5, metavar="SCORE", help=help)
    add("--json", action="store_true", help="print JSON")
    add("--output", metavar="DIR", help="draw the boxes on copies of the pictures there")
    options.add_threads_argument(parser)
    group = parser.add_argument_group("preprocessing, if the net does not tell its own")
    options.add_mean_and_scale(group)
    group.add_argument("--rgb", action="store_true", help="it was trained on red, green, blue")


def run(args: Namespace) -> None:
    # ONNX Runtime is slow to import.
    from pycaffe_lite.export.onnx_file import OnnxFile
    from pycaffe_lite.export.pictures import PictureReader, pictures_in, read_picture
    from pycaffe_lite.export.prediction import Predictor, draw_boxes

    if args.onnx and (args.model or args.shape):
        raise FileError("--model and --shape go with --weights, and not with --onnx")
    set_num_threads(args.threads)
    paths = [y for x in map(Path, args.images) for y in (pictures_in(x) if x.is_dir() else [x])]
    copies = _copies(paths, Path(args.output)) if args.output else {}
    file = OnnxFile.read(args.onnx) if args.onnx else OnnxFile(_exported(args), "the net")
    named_in = Path(args.onnx or args.model or args.weights[0])
    reader = PictureReader(file, named_in, args.mean, args.scale, rgb=args.rgb)
    predictor = Predictor(file, reader, args.labels)
    if copies and not predictor.finds_boxes:
        raise FileError("--output draws boxes, and this net finds none")
    if not reader.port.tells_values and args.mean is None and args.scale is None:
        advice = "so it gets pixels from 0 to 255. If training had either, give --mean or --scale"
        log(f"The net tells no mean or scale, {advice}.", severity="W")

    results = []
    for path in paths:
        findings = predictor(path, args.top, args.threshold)
        if copies:
            drawn = draw_boxes(read_picture(path, color=True), findings)
            write_bytes(copies[path], encode_image(drawn, "png"))
        if args.json:
            kind = "boxes" if predictor.finds_boxes else "classes"
            results.append({"image": str(path), kind: list(map(_as_json, findings))})
        else:
            lines = [str(path), *(list(map(_as_line, findings)) or ["  no boxes"])]
            print(*map(printable, lines), sep="\n")
    if args.json:
        print(json.dumps(results, indent=2))


def _exported(args: Namespace) -> bytes:
    with TemporaryDirectory() as folder:
        path, state = Path(folder, "net.onnx"), options.net_state(args)
        export_files(args.model, args.weights, path, **state, shapes=dict(args.shape))
        return read_bytes(path)


def _copies(paths: list[Path], folder: Path) -> dict[Path, Path]:
    """Pictures of one name get numbers, and no copy takes the place of a picture."""
    copies, taken, originals = {}, set(), {path.resolve() for path in paths}
    for path in dict.fromkeys(paths):
        names = (f"{path.stem}{f'_{n}' * (n > 1)}.png" for n in count(1))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        copies[path] = folder / name
        if path.resolve().parent == folder.resolve() or copies[path].resolve() in originals:
            raise FileError(
                f"{folder} holds the picture {path}; choose another folder for --output"
            )
    return copies


def _as_json(found: "Finding") -> dict[str, object]:
    return {key: value for key, value in found._asdict().items() if value is not None}


def _as_line(found: "Finding") -> str:
    place = ", from {}, {} to {}, {}".format(*found.box) if found.box else ""
    return f"  {found.score:.4f}  {found.title}{place}"

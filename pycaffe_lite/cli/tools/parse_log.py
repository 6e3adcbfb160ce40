"""Turn a training log into two CSV files, LOG.train and LOG.test."""

import csv
import io
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from pathlib import Path

from pycaffe_lite.files import refuse_overwriting, write_bytes
from pycaffe_lite.training_log import Record, read_log

_Row = tuple[Record, dict[str, float]]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("logfile_path", type=Path, metavar="LOG")
    parser.add_argument("output_dir", type=Path, metavar="OUTPUT_DIR")
    parser.add_argument("--verbose", action="store_true", help="name the files that are written")
    parser.add_argument("--delimiter", type=_delimiter, default=",", help="(default: ,)")


def run(args: Namespace) -> None:
    log = read_log(args.logfile_path)
    for kind in ("train", "test"):
        path = args.output_dir / f"{args.logfile_path.name}.{kind}"
        refuse_overwriting(path, [args.logfile_path])
        rows = _rows([r for r in log.records if (r.test_net is None) == (kind == "train")])
        if rows:
            names = list(dict.fromkeys(name for _, cells in rows for name in cells))
            table = csv.writer(text := io.StringIO(), delimiter=args.delimiter)
            table.writerow(["NumIters", "Seconds", "LearningRate", *map(_as_text, names)])
            table.writerows(
                [r.iteration, r.seconds, log.rate_at(r.iteration), *map(cells.get, names)]
                for r, cells in rows
            )
            write_bytes(path, text.getvalue().encode(errors="surrogateescape"))
        if args.verbose:
            print(f"Wrote {path}" if rows else f"The log has no {kind} outputs for {path}")


def _rows(records: list[Record]) -> list[_Row]:
    """The test nets of one iteration share a row. A net with no outputs still has its loss."""
    rows: list[_Row] = []
    for record in records:
        if record.test_net and rows and rows[-1][0].iteration == record.iteration:
            rows[-1][1].update(_cells(record))
        elif record.outputs:
            rows.append((record, dict(_cells(record))))
    return rows or [(r, {"loss": r.loss}) for r in records if r.loss is not None]


def _cells(record: Record) -> Iterator[tuple[str, float]]:
    net = f" (#{record.test_net})" if record.test_net else ""
    for name, values in record.outputs.items():
        for index, value in enumerate(values):
            yield (f"{name}[{index}]{net}" if len(values) > 1 else name + net), value


def _as_text(name: str) -> str:
    """Keeps a spreadsheet from taking it for a formula, a number or a date."""
    return name if name[:1].isalpha() or name.startswith("_") else f"'{name}"


def _delimiter(text: str) -> str:
    text = text.replace("\\t", "\t")
    if len(text) != 1 or text in '"\r\n':
        raise ArgumentTypeError("it must be one character, and no quote or line end")
    return text

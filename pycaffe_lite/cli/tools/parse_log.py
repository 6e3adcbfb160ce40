"""Turn a training log into two CSV files, LOG.train and LOG.test."""

import csv
import io
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from pathlib import Path

from pycaffe_lite.cli.results import read_results
from pycaffe_lite.files import refuse_overwriting, write_bytes
from pycaffe_lite.training_log import Record, TrainingLog

_Row = tuple[Record, dict[str, float]]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("logfile_path", type=Path, metavar="LOG")
    parser.add_argument("output_dir", type=Path, metavar="OUTPUT_DIR")
    parser.add_argument("--verbose", action="store_true", help="name the files that are written")
    parser.add_argument("--delimiter", type=_delimiter, default=",", help="(default: ,)")


def run(args: Namespace) -> None:
    log = read_results(args.logfile_path)
    for kind in ("train", "test"):
        path = args.output_dir / f"{args.logfile_path.name}.{kind}"
        refuse_overwriting(path, [args.logfile_path])
        rows = _train_rows(log) if kind == "train" else _test_rows(log)
        if rows:
            names = list(dict.fromkeys(name for _, cells in rows for name in cells))
            table = csv.writer(text := io.StringIO(), delimiter=args.delimiter)
            table.writerow(["NumIters", "Seconds", "LearningRate", *map(_as_text, names)])
            table.writerows(
                [r.iteration, r.seconds, log.rate_of(r), *map(cells.get, names)]
                for r, cells in rows
            )
            write_bytes(path, text.getvalue().encode(errors="surrogateescape"))
        if args.verbose:
            print(f"Wrote {path}" if rows else f"The log has no {kind} outputs for {path}")


def _train_rows(log: TrainingLog) -> list[_Row]:
    """As in Caffe's tool, the loss that a run logs after its last step is no row among outputs."""
    records = [record for record in log.records if record.test_net is None]
    with_outputs = {record.run for record in records if record.outputs}
    last = {record.run: record for record in records}
    return [
        (r, dict(_cells(r)))
        for r in records
        if r.outputs or r.run not in with_outputs or r is not last[r.run]
    ]


def _test_rows(log: TrainingLog) -> list[_Row]:
    """The test nets of one iteration share a row."""
    rows: list[_Row] = []
    for record in log.records:
        if record.test_net is None or not (cells := dict(_cells(record))):
            continue
        first, row = rows[-1] if rows else (None, {})
        if first and first.iteration == record.iteration and row.keys().isdisjoint(cells):
            row.update(cells)
        else:
            rows.append((record, cells))
    return rows


def _cells(record: Record) -> Iterator[tuple[str, float]]:
    net = f" (#{record.test_net})" if record.test_net else ""
    outputs = record.outputs
    # A loss layer need have no top, and then only the total shows it.
    is_hidden = not (outputs if record.test_net is None else record.loss_outputs)
    if record.loss is not None and is_hidden:
        outputs = {"loss": [record.loss]} | outputs
    for name, values in outputs.items():
        for index, value in enumerate(values):
            yield (f"{name}[{index}]{net}" if len(values) > 1 else name + net), value
    if record.zeros is not None:
        yield "ExactZeros", record.zeros


def _as_text(name: str) -> str:
    """Keeps a spreadsheet from taking it for a formula, a number or a date."""
    return name if name[:1].isalpha() or name.startswith("_") else f"'{name}"


def _delimiter(text: str) -> str:
    text = text.replace("\\t", "\t")
    if len(text) != 1 or text in '"\r\n':
        raise ArgumentTypeError("it must be one character, and no quote or line end")
    return text

"""The losses, outputs and rates in the lines of a log."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from math import nan
from typing import NamedTuple

from pycaffe_lite.errors import FileError
from pycaffe_lite.files import StrPath, read_text
from pycaffe_lite.training_log.lines import Line, log_lines

# Visual C++ writes 1.#INF, 1.#QNAN and -1.#IND or, since 2015, -nan(ind).
_NUMBER = (
    r"(?i:[-+]?(?:1[.,]#(?:inf|ind|[qs]nan)0*|nan(?:\(\w*\))?|inf(?:inity)?"
    r"|\d+(?:[.,]\d+|\.)?+(?:e[-+]?\d+)?+))(?![\w.#+-])"
)
_ITERATION = r"Iteration (?P<iteration>\d+)(?: \(.{0,200}?\))?, +(?:\S+ep, +)?"
_LOSS = re.compile(rf"{_ITERATION}loss = +(?P<value>{_NUMBER})")
_RATE = re.compile(rf"{_ITERATION}lr = +(?P<value>{_NUMBER})")
_TEST = re.compile(rf"(?:{_ITERATION})?Testing net(?: \(#(?P<net>\d+)\)|\s*$)")
_TEST_LOSS = re.compile(rf"Test loss: +(?P<value>{_NUMBER})")
_SCORE = re.compile(rf"(?:{_ITERATION})?Test (?P<name>score #\d+): +(?P<value>{_NUMBER})")
_OUTPUT = re.compile(
    r"(?P<phase>Train|Test) net output (?:mAP )?#(?P<number>\d+): "
    rf"(?P<name>(?:(?! \(\* ).)*) = (?P<value>{_NUMBER})"  # A name may hold " = 1" itself.
    rf"(?: \(\* \S+ = (?P<weighted>{_NUMBER}) loss\))?"
)
_ZEROS = re.compile(r"Exact zeros: (?P<zeros>\d+) of (?P<weights>\d+) weights")
_SEEMS_A_RESULT = re.compile(
    r"Iteration \d.{0,200}\b(?:loss|lr) ?=|Testing net \(|net output.{0,9}#|Test (?:score|loss:)"
)


@dataclass
class Record:
    """What the training net displayed at one iteration, or what one test gave."""

    iteration: int
    seconds: float
    """Since the start of training. NaN if the log has no times."""
    run: int
    """One log may hold several runs, which may go over the same iterations."""
    test_net: int | None = None
    loss: float | None = None
    """The weighted sum of all losses. In training, `average_loss` smooths it."""
    outputs: dict[str, list[float]] = field(default_factory=dict)
    loss_outputs: set[str] = field(default_factory=set)
    zeros: float | None = None
    """The share of the weights that are exactly zero. A proximal run logs it with each test."""


class Rate(NamedTuple):
    run: int
    iteration: int
    value: float


@dataclass
class TrainingLog:
    records: list[Record] = field(default_factory=list)
    rates: list[Rate] = field(default_factory=list)
    """By run and iteration."""
    unread: list[int] = field(default_factory=list)
    """The numbers of the lines that seem to hold a result, but in no known form."""

    def rate_of(self, record: Record) -> float:
        """The last rate that its run logged up to its iteration or, before any, the first one."""
        after = bisect_right(self.rates, (record.run, record.iteration), key=lambda rate: rate[:2])
        near = self.rates[max(0, after - 1) : after + 1]
        return next((rate.value for rate in near if rate.run == record.run), nan)


def read_log(path: StrPath) -> TrainingLog:
    lines = list(log_lines(read_text(path)))
    # Among stamped results, any others are a script's own printing.
    has_stamps = any(x.is_stamped and _SEEMS_A_RESULT.search(x.message) for x in lines)
    reader = _Reader()
    for line in lines:
        is_read = (line.is_stamped or not has_stamps) and reader.read(line)
        if not is_read and _SEEMS_A_RESULT.search(line.message):
            reader.log.unread.append(line.number)
    if not reader.log.records:
        raise FileError(f"{path} is not a training log: it has no line with an iteration's loss")
    reader.log.rates = sorted({rate[:2]: rate for rate in reader.log.rates}.values())
    return reader.log


class _Reader:
    def __init__(self) -> None:
        self.log = TrainingLog()
        self._start: float | None = None
        self._run = self._iteration = 0
        # Several solvers may write to one log at once, so each thread has a record open.
        self._open: dict[str | None, Record] = {}
        self._outputs_seen: dict[str | None, set[tuple[str, ...]]] = {}

    def read(self, line: Line) -> bool:
        """False if it holds no result, or if the line that starts its record is lost."""
        if line.message.startswith("Solving"):
            self._seconds(line)
            self._run, self._iteration, self._open = self._run + 1, 0, {}
        elif found := _LOSS.match(line.message):
            self._begin(line, found).loss = _number(found["value"])
        elif found := _RATE.match(line.message):
            self._seconds(line)
            self.log.rates.append(Rate(self._run, int(found["iteration"]), _number(found["value"])))
        elif found := _TEST.match(line.message):
            self._begin(line, found).test_net = int(found["net"] or 0)
        elif found := _OUTPUT.match(line.message):
            return self._add_output(line, found)
        elif found := _SCORE.match(line.message):
            return self._add_score(line, found)
        elif (found := _TEST_LOSS.match(line.message)) and (test := self._current(line, "Test")):
            test.loss = _number(found["value"])
            self._outputs_seen[line.thread].add(("total",))
        elif (found := _ZEROS.match(line.message)) and (test := self._current(line, "Test")):
            test.zeros = int(found["zeros"]) / max(1, int(found["weights"]))
        else:
            return False
        return True

    def _seconds(self, line: Line) -> float:
        self._start = line.time if self._start is None else self._start
        return round(line.time - self._start, 6)

    def _begin(self, line: Line, found: re.Match[str]) -> Record:
        """The first tests of 2013 have no iteration of their own."""
        self._iteration = int(found["iteration"] or self._iteration)
        earlier = self._open.get(line.thread)
        self._run += bool(earlier and earlier.iteration > self._iteration)
        self.log.records.append(record := Record(self._iteration, self._seconds(line), self._run))
        self._open[line.thread], self._outputs_seen[line.thread] = record, set()
        return record

    def _current(self, line: Line, phase: str) -> Record | None:
        record = self._open.get(line.thread)
        return record if record and (phase == "Train") == (record.test_net is None) else None

    def _add_output(self, line: Line, found: re.Match[str]) -> bool:
        record, name = self._current(line, found["phase"]), found["name"]
        if not record or (found["number"], name) in (seen := self._outputs_seen[line.thread]):
            return False
        seen.add((found["number"], name))
        record.outputs.setdefault(name, []).append(_number(found["value"]))
        if found["weighted"]:
            record.loss_outputs.add(name)
            if record.test_net is not None and ("total",) not in seen:
                record.loss = (record.loss or 0) + _number(found["weighted"])
        return True

    def _add_score(self, line: Line, found: re.Match[str]) -> bool:
        """Until 2014, a test's outputs had numbers and no names."""
        record = self._current(line, "Test")
        if found["iteration"] and not (record and record.iteration == int(found["iteration"])):
            (record := self._begin(line, found)).test_net = 0
        if not record or found["name"] in record.outputs:
            return False
        record.outputs[found["name"]] = [_number(found["value"])]
        return True


def _number(text: str) -> float:
    if "inf" in (text := text.lower()):
        return float("-inf" if text.startswith("-") else "inf")
    return nan if "n" in text else float(text.replace(",", "."))

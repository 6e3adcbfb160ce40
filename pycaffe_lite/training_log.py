"""Reading the log of a training run, whether Caffe's or ours."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from math import nan

from pycaffe_lite.errors import FileError
from pycaffe_lite.files import StrPath, read_text

_DAY = 24 * 3600
_NUMBER = r"[-+]?(?:nan|inf|\d+(?:\.\d*)?(?:e[-+]?\d+)?)"
_LINE = re.compile(r"[IWEF](?:\d{4})?(\d\d)(\d\d) (\d\d):(\d\d):(\d\d\.\d+) +\S+ \S+:\d+\] +(.*)")
_ITERATION = re.compile(
    rf"Iteration (?P<number>\d+)(?: \(.*\))?, (?:loss = (?P<loss>{_NUMBER})"
    rf"|lr = (?P<rate>{_NUMBER})|Testing net \(#(?P<net>\d+)\))"
)
_OUTPUT = re.compile(
    r"(?P<phase>Train|Test) net output #\d+: "
    rf"(?P<name>(?:(?! \(\* ).)*) = (?P<value>{_NUMBER})"  # A name may hold " = 1" itself.
    rf"(?: \(\* \S+ = (?P<weighted>{_NUMBER}) loss\))?"
)


@dataclass
class Record:
    """What the training net displayed at one iteration, or what one test gave."""

    iteration: int
    seconds: float
    """Since the start of training."""
    test_net: int | None = None
    loss: float | None = None
    """The weighted sum of all losses. In training, `average_loss` smooths it."""
    outputs: dict[str, list[float]] = field(default_factory=dict)
    loss_outputs: set[str] = field(default_factory=set)


@dataclass
class TrainingLog:
    records: list[Record] = field(default_factory=list)
    rates: list[tuple[int, float]] = field(default_factory=list)
    """Iterations and their learning rates, in order."""

    def rate_at(self, iteration: int) -> float:
        """The last rate logged up to that iteration or, before any, the first one."""
        position = bisect_right(self.rates, iteration, key=lambda entry: entry[0])
        return self.rates[max(0, position - 1)][1] if self.rates else nan


def read_log(path: StrPath) -> TrainingLog:
    records: list[Record] = []
    rates: dict[int, float] = {}
    start = None
    for time, message in _timed_messages(read_text(path)):
        step = _ITERATION.match(message)
        if start is None and (step or message.startswith("Solving")):
            start = time
        if step and step["rate"]:
            rates[int(step["number"])] = float(step["rate"])
        elif step and start is not None:
            record = Record(int(step["number"]), round(time - start, 6))
            if step["net"]:
                record.test_net = int(step["net"])
            else:
                record.loss = float(step["loss"])
            records.append(record)
        elif records and (output := _OUTPUT.match(message)):
            _add_output(records[-1], output)
    if not records:
        raise FileError(f"{path} is not a training log: it has no line with an iteration's loss")
    return TrainingLog(records, sorted(rates.items()))


def _add_output(record: Record, output: re.Match[str]) -> None:
    if (output["phase"] == "Train") != (record.test_net is None):
        return  # The line that starts its record is lost.
    record.outputs.setdefault(output["name"], []).append(float(output["value"]))
    if output["weighted"]:
        record.loss_outputs.add(output["name"])
        if record.test_net is not None:
            record.loss = (record.loss or 0) + float(output["weighted"])


def _timed_messages(text: str) -> Iterator[tuple[float, str]]:
    """Stamps have no year: it is a leap year if February 29 appears, and ends where months fall."""
    year = 2000 if re.search(r"0229 \d\d:\d\d:", text) else 2001
    past_days, last_month = 0, 1
    for line in filter(None, map(_LINE.search, text.splitlines())):
        month, day, hours, minutes = map(int, line.groups()[:4])
        try:
            days = date(year, month, day).toordinal() - date(year, 1, 1).toordinal()
        except ValueError:
            continue
        past_days += (366 if year == 2000 else 365) * (month < last_month)
        last_month = month
        yield (past_days + days) * _DAY + hours * 3600 + minutes * 60 + float(line[5]), line[6]

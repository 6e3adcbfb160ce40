"""Splits a log into lines, and each line into its time stamp and its message."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from math import nan

_DAY = 24 * 3600
_NOISE = re.compile(r"\0|\x1b\[[\d;]*m")
"""Colour codes, and the zero bytes that a crash leaves and that make ASCII into UTF-16."""
_STAMP = re.compile(
    r"[IWEF](?P<year>\d{4})?(?P<month>\d\d)(?P<day>\d\d) +"
    r"(?:(?P<clock>\d\d:\d\d:\d\d(?:\.\d+)?) +(?P<thread>\S+) )?[^\]]{1,300}:\d+\]"
    r"|^(?P<epoch>\d+) +INFO: .{1,300}? : line \d+ :"  # From builds without glog.
)
_RANK = re.compile(r"\s*(?:[\[(][\d.]+[\])]\s*)?")  # Some forks put one first.


@dataclass
class Line:
    number: int
    message: str
    is_stamped: bool = False
    time: float = nan
    thread: str | None = None


def log_lines(text: str) -> Iterator[Line]:
    text = _NOISE.sub("", text)
    clock, last = _Clock(text), Line(0, "")
    for number, words in enumerate(re.split(r"\r*\n|\r", text), 1):
        stamp = _STAMP.search(words)
        if last.is_stamped and not stamp and last.message.endswith(" "):
            last.message += words  # PowerShell wraps long lines after a space.
            continue
        yield last
        last = Line(number, _RANK.sub("", words[stamp.end() if stamp else 0 :], count=1))
        if stamp:
            last.is_stamped, last.time, last.thread = True, clock.read(stamp), stamp["thread"]
    yield last


class _Clock:
    """Guesses the year of stamps: a leap year if February 29 appears, the next after December."""

    def __init__(self, text: str) -> None:
        self._year = 2000 if re.search(r"0229 \d\d:\d\d:", text) else 2001
        self._past_days, self._month = 0, 1

    def read(self, stamp: re.Match[str]) -> float:
        """In seconds, from any fixed moment."""
        if not stamp["clock"]:
            return float(stamp["epoch"] or nan)
        try:
            day = date(int(stamp["year"] or self._year), int(stamp["month"]), int(stamp["day"]))
        except ValueError:
            return nan
        if not stamp["year"] and day.month < self._month:
            self._past_days += 366 if self._year == 2000 else 365
        self._month = day.month
        days = self._past_days + (day - date(2000, 1, 1)).days
        hours, minutes, seconds = map(float, stamp["clock"].split(":"))
        return days * _DAY + hours * 3600 + minutes * 60 + seconds

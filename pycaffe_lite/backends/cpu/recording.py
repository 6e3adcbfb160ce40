"""Running work again without its Python.

While work is being noted, it may touch arrays only through kernels, or inside `plain`. It can then
be repeated on the same memory, and kernels that follow one another run from compiled code.
"""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from inspect import getmembers, isfunction
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.team import Launch, Notes, current_notes, noting, run_launches
from pycaffe_lite.backends.cpu.workspace import working_in
from pycaffe_lite.backends.reference import Backend

Result = TypeVar("Result")


def plain(function: Callable[..., Result], *args: Any, **options: Any) -> Result:
    """Calls NumPy code. Repeats write their results to the arrays that this call returns."""
    if (notes := current_notes()) is None:
        return function(*args, **options)
    with noting(None):
        result = function(*args, **options)
    call = partial(function, *args, **options)
    arrays = [x for x in (result if isinstance(result, tuple) else [result]) if x is not None]
    notes.append(partial(_refill, call, arrays) if arrays else call)
    return result


def _refill(call: Callable[[], Any], arrays: Sequence[Array]) -> None:
    result = call()
    for array, values in zip(
        arrays, result if isinstance(result, tuple) else [result], strict=True
    ):
        array[...] = values


def repeating(notes: Notes) -> list[Callable[[], object]]:
    """Calls that do the noted work again."""
    calls: list[Any] = []
    for are_launches, group in groupby(notes, lambda note: isinstance(note, Launch)):
        run = list(group)
        calls += [_Launches(run)] if are_launches else run
    return calls


class _Launches:
    def __init__(self, launches: Sequence[Any]) -> None:
        self._keeps_alive = launches
        self._words = np.array([launch.words for launch in launches])
        self._parts = max(launch.parts for launch in launches)

    def __call__(self) -> None:
        run_launches(self._words, self._parts)


class TunedRecording(Backend):
    """It comes last among the tuned classes, so that any reference kernel runs inside `plain`."""

    def plain(self, function: Callable[..., Result], *args: Any) -> Result:
        return plain(function, *args)

    def run_noted(
        self, work: Callable[[], object], workspace: dict[str, Array]
    ) -> Sequence[Callable[[], object]]:
        notes: Notes = []
        with working_in(workspace), noting(notes):
            work()
        return repeating(notes)


def _inside_plain(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(kernel)(lambda *args, **options: plain(kernel, *args, **options))


for _name, _kernel in getmembers(Backend, isfunction):
    if not (_name.startswith("_") or _name in vars(TunedRecording)):
        setattr(TunedRecording, _name, _inside_plain(_kernel))

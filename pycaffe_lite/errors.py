"""The exceptions that pycaffe-lite raises for bad input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class CaffeError(RuntimeError):
    """The base of them all. Its message names the cause and is fit to show to a user."""


class FileError(CaffeError):
    """A file is missing, malformed, or cannot be written."""


class NetError(CaffeError):
    """A net's definition, or the data given to it, is wrong."""


class WeightsError(CaffeError):
    """Stored weights do not fit the net."""


class SolverError(CaffeError):
    """A solver's settings are wrong, or training cannot go on."""


class DeviceError(CaffeError):
    """The device or backend asked for cannot be used."""


class ExportError(CaffeError):
    """A net has no ONNX form, or its export does not reproduce it."""


class ArrayError(CaffeError, ValueError):
    """An array has the wrong shape for a conversion. pycaffe's callers expect a ValueError."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown `word`: its nearest known one, if any is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.75)
    return f"; did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def not_one_of(field: str, found: str, known: Iterable[str]) -> str:
    known = list(known)
    return f"{field} is '{found}'; it must be one of {', '.join(known)}{suggestion(found, known)}"


def located(error: CaffeError, place: object) -> CaffeError:
    """The same error, with the file or layer that it arose in put first."""
    return type(error)(f"{place}: {error}").with_traceback(error.__traceback__)


@contextmanager
def locating(place: object | None) -> Iterator[None]:
    try:
        yield
    except CaffeError as error:
        raise (error if place is None else located(error, place)) from None

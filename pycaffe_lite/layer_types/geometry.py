"""Reading a window's sizes from a layer's settings."""

from typing import Any

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.errors import NetError


def per_axis(p: Any, field: str, axes: int, default: int | None = None) -> Shape:
    """A setting given once, once an axis, or as an `_h` and `_w` pair. Only pads may be 0."""
    given = getattr(p, field)
    is_single = isinstance(given, int | float)
    values = ([given] if p.HasField(field) else []) if is_single else list(given)
    stem = field.removesuffix("_size")
    pair = [name for name in (f"{stem}_h", f"{stem}_w") if hasattr(p, name)]
    if any(map(p.HasField, pair)):
        if values:
            raise NetError(f"give either {field} or {' and '.join(pair)}, not both")
        if axes != 2:
            raise NetError(f"{' and '.join(pair)} need two spatial axes, not {axes}")
        values = [getattr(p, name) for name in pair]
        field = " and ".join(pair)
    if not values:
        if default is None:
            raise NetError(f"{field} is missing")
        values = [default]
    if len(values) not in (1, axes):
        raise NetError(f"{field} has {len(values)} values for {axes} spatial axes")
    if 0 in values and default != 0:
        raise NetError(f"{field} must be above 0")
    return tuple(values) * (axes // len(values))

"""A stand-in for CuPy: NumPy underneath, but host and device arrays never mix implicitly."""

import numpy as np


def unwrap(value):
    if isinstance(value, DeviceArray):
        return value._array
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was given to the device")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrap, value))
    return value


def wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    if isinstance(value, tuple | list):
        return type(value)(map(wrap, value))
    return value


def on_device(function):
    def call(*args, **kwargs):
        return wrap(function(*unwrap(args), **{k: unwrap(v) for k, v in kwargs.items()}))

    return call


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, array):
        self._array = array

    def get(self):
        return self._array.copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array was given to the host; use .get()")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return on_device(getattr(ufunc, method))(*args, **kwargs)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        member = getattr(self._array, name)
        return on_device(member) if callable(member) else wrap(member)

    def __getitem__(self, index):
        return wrap(self._array[unwrap(index)])

    def __setitem__(self, index, value):
        self._array[unwrap(index)] = unwrap(value)

    def __len__(self):
        return len(self._array)

    def __bool__(self):
        return bool(self._array)

    def __int__(self):
        return int(self._array)

    def __float__(self):
        return float(self._array)


class DeviceModule:
    @staticmethod
    def asarray(values, dtype=None):
        return DeviceArray(np.array(values.get() if hasattr(values, "get") else values, dtype))

    def __getattr__(self, name):
        member = getattr(np, name)
        return on_device(member) if callable(member) and not isinstance(member, type) else member


xp = DeviceModule()

"""Blobs, the base of layers, and the random stream. The names here are what a layer is made of."""

from pycaffe_lite.backends.arrays import Array as Array
from pycaffe_lite.backends.arrays import Shape as Shape
from pycaffe_lite.core.blob import Blob as Blob
from pycaffe_lite.core.blob import Blobs as Blobs
from pycaffe_lite.core.layer import ONE_OR_MORE as ONE_OR_MORE
from pycaffe_lite.core.layer import ONE_OR_TWO as ONE_OR_TWO
from pycaffe_lite.core.layer import Layer as Layer
from pycaffe_lite.core.registry import fields_given as fields_given
from pycaffe_lite.core.registry import register as register
from pycaffe_lite.core.roles import Role as Role
from pycaffe_lite.errors import NetError as NetError

"""SSH's Python layer."""

from pycaffe_lite.export.regions import lowers_proposals

lowers_proposals("ssh/Python")

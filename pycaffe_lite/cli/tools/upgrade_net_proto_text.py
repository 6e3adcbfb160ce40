"""Rewrite an old net's prototxt in today's format."""

from pycaffe_lite.cli.upgrading import upgrade_tool
from pycaffe_lite.schema.text import read_net, write_prototxt

add_arguments, run = upgrade_tool(read_net, write_prototxt, "NetParameter text")

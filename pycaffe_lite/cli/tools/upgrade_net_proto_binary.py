"""Rewrite an old .caffemodel in today's format."""

from pycaffe_lite.cli.upgrading import upgrade_tool
from pycaffe_lite.schema.binary import read_binary_net, write_message

add_arguments, run = upgrade_tool(read_binary_net, write_message, "NetParameter binary")

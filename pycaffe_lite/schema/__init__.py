"""Caffe's protobuf messages, and the text and binary files that hold them."""

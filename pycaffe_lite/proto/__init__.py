"""Caffe's protobuf messages, where pycaffe keeps them."""

from pycaffe_lite.proto import caffe_pb2

__all__ = ["caffe_pb2"]

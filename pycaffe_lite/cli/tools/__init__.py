"""Caffe's separate tools, as commands with their own names and arguments."""

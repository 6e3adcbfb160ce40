"""Reading the log of a training run: ours, or Caffe's of any age, system or fork."""

from pycaffe_lite.training_log.results import Record, TrainingLog, read_log

__all__ = ["Record", "TrainingLog", "read_log"]

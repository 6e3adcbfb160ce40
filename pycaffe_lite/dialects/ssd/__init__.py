"""The Single Shot Detector: weiliu89/caffe."""

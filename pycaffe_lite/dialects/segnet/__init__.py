"""SegNet: alexgkendall/caffe-segnet."""

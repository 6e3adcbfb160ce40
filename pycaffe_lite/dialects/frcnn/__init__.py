"""Fast and Faster R-CNN: rbgirshick/caffe-fast-rcnn."""

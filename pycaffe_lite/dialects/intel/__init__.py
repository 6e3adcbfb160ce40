"""Intel's Caffe: intel/caffe."""

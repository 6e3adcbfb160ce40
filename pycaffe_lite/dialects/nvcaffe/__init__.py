"""NVIDIA's Caffe: NVIDIA/caffe."""

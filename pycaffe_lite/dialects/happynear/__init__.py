"""NormFace and AM-Softmax: happynear/caffe-windows."""

"""Reading text: senlinuc/caffe_ocr, whose sequence layers are those of tianzhi0549/CTPN."""

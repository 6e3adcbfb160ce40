"""R-FCN: YuwenXiong/py-R-FCN, and its copies in intel/caffe and soeaver/py-RFCN-priv."""

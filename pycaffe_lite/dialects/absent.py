"""Layer types that published nets use and this package lacks, by the project that has them."""

from pycaffe_lite.schema.text import ABSENT_TYPES

_BY_REPOSITORY = {
    "Cysu/dgd_person_reid": "GuidedDropout",
    "eric612/MobileNet-YOLO": "AssistedExcitation LaneData SegmentationEvaluate YoloSeg Yolov3",
    "facebookarchive/C3D": """DECONVOLUTION3D VIDEO_DATA VIDEO_SEGMENTATION_DATA
        VIDEO_WITH_VOXEL_TRUTH_DATA VOXEL_SOFTMAX VOXEL_SOFTMAX_LOSS""",
    "happynear/caffe-windows": """ChannelScale GeneralContrastiveLoss GeneralTripletLoss
        GlobalLSEMargin InnerDistance""",
    "happynear/NormFace": "LabelSpecificRescale",
    "intel/caffe": "EvalDetection RegionLoss",
    "NVIDIA/caffe": "DetectNetTransformation TRT",
    "senlinuc/caffe_ocr": "DenseBlock",
    "ShuangLI59/person_search": "LabeledMatching UnlabeledMatching",
    "soeaver/py-RFCN-priv": "SeLu SeLuDropout",
    "TheLegendAli/DeepLab-Context": "MAT_WRITE PADDING",
    "tidsp/caffe-jacinto": "ImageLabelData",
    "torrvision/caffe": "MULTI_STAGE_MEANFIELD MultiStageMeanfield",
    "twhui/LiteFlowNet": "ChannelNorm Correlation Downsample ExpMax Grid NegSquare Warp",
    "weiliu89/caffe": "ParseEvaluate ParseOutput UnPooling",
    "yjxiong/caffe": "Gather SegData VideoData",
    "zhaoweicai/cascade-rcnn": """BboxAccuracy BoxGroupOutput DecodeBBox DetectionData
        DetectionGroupAccuracy DetectionGroupLoss EvalData FrcnnOutput HardMining ProposalTarget
        ScaleRoute""",
    "ZheC/Realtime_Multi-Person_Pose_Estimation": "CPMData",
}

ABSENT_TYPES.update((x, owner) for owner, types in _BY_REPOSITORY.items() for x in types.split())

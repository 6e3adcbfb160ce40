"""The published models of `CAFFE_ZOO`, one definition of each, and how to feed them."""

from typing import NamedTuple

CAFFE, OPENCV4, NET = "Caffe", "OpenCV 4", "The net"


class Model(NamedTuple):
    name: str
    definition: str
    """Without `.prototxt`."""
    weights: str = ""
    """A pattern in the definition's folder. Without one, they are random."""
    judge: str = CAFFE
    """What gives the expected outputs. Our own net does only if no other program loads it."""
    shape: tuple[int, ...] = ()
    """Of the first input. By default it is the declared one, for one picture."""
    mean: float = 128
    scale: float = 1 / 64


TRAINED = "*.caffemodel"
CIFAR, MNIST = (1, 3, 32, 32), (1, 1, 28, 28)

CLASSIFIERS = [
    Model("AlexNet", "bvlc/models/bvlc_alexnet/deploy"),
    Model("C3D", "c3d_video_caffe/c3d_ucf101_deploy", judge=NET),
    Model("CaffeNet", "bvlc/models/bvlc_reference_caffenet/deploy"),
    Model("CaffeNet, V1", "caffenet_v1/deploy"),
    Model("Center loss", "center_loss/mnist_train_test", shape=MNIST),
    Model("CIFAR-10, Arm's", "arm_cifar10/cifar10_m4_train_test", "*.h5", shape=CIFAR, scale=1),
    Model("CIFAR-10, full", "bvlc/examples/cifar10/cifar10_full"),
    Model("CIFAR-10, quick", "cifar10_quick_v1/cifar10_quick", TRAINED, scale=1),
    Model("Flickr Style", "bvlc/models/finetune_flickr_style/deploy"),
    Model("GoogLeNet", "bvlc/models/bvlc_googlenet/deploy"),
    Model("HyperLPR, characters", "hyperlpr/Segmentation", "Seg*.caffemodel", scale=1 / 255),
    Model("LeNet", "lenet_trained/lenet", TRAINED, mean=0, scale=1 / 256),
    Model("LeNet, V0", "lenet_v0/lenet"),
    Model("MobileNet", "mobilenet_v1/mobilenet_deploy"),
    Model("Open NSFW", "open_nsfw/deploy"),
    Model("R-CNN", "bvlc/models/bvlc_reference_rcnn_ilsvrc13/deploy"),
    Model("ResNet-10", "resnet10_cvgj/deploy"),
    Model("ResNet-18, NVIDIA's", "nvcaffe_resnet18/train_val", shape=(1, 3, 224, 224)),
    Model("ResNet-50", "resnet50/ResNet-50-deploy"),
    Model("SE-ResNet-50", "se_resnet50/SE-ResNet-50"),
    Model("SqueezeNet 1.1", "squeezenet_v1.1/deploy"),
]
OTHERS = [
    Model("3D objects", "cnn_3dobj/3d_triplet_testIMG", TRAINED),
    Model("Colorization", "colorization_ideepcolor/deploy_nodist", shape=(1, 4, 64, 64)),
    Model("Face landmarks", "deep_landmark/1_F", TRAINED, shape=(1, 1, 39, 39)),
    Model("Faster R-CNN", "faster_rcnn_zf/test", judge=NET),
    Model("FCN-8s", "fcn8s/deploy", shape=(1, 3, 64, 64)),
    Model("HED", "hed/deploy", judge=NET, shape=(1, 3, 64, 64)),
    Model("HyperLPR, edges", "hyperlpr/HorizonalFinemapping", "Hor*.caffemodel", scale=1 / 255),
    Model("LRCN", "lrcn_lstm/deploy_lstm", shape=(16, 3, 227, 227)),
    Model("MobileNet-SSD", "mobilenet_ssd/deploy", judge=OPENCV4),
    Model("MTCNN, first", "mtcnn/det1", "det1.caffemodel", shape=(1, 3, 61, 48), scale=1 / 128),
    Model("MTCNN, second", "mtcnn/det2", "det2.caffemodel", scale=1 / 128),
    Model("MTCNN, third", "mtcnn/det3", "det3.caffemodel", scale=1 / 128),
    Model("PSPNet-50", "pspnet50/pspnet50_ADE20K_473", judge=OPENCV4),
    Model("ResNet-10 SSD", "res10_ssd/deploy", judge=OPENCV4),
    Model("RetinaFace", "retinaface_mnet/deploy", TRAINED, OPENCV4, (1, 3, 320, 320), scale=1),
    Model("Siamese", "bvlc/examples/siamese/mnist_siamese"),
    Model("Ultra-Light", "ultralight_slim/slim-320", TRAINED, OPENCV4, scale=1 / 128),
    Model("VDSR", "vdsr/VDSR_net_deploy", TRAINED, CAFFE, (1, 1, 64, 64), 0, 1 / 255),
    Model("waifu2x", "waifu2x_upresnet10/noise0_scale2.0x_model", TRAINED, CAFFE, (), 0, 1 / 255),
    # At full contrast two boxes tie, and a runtime may keep either.
    Model("WeChat, detector", "wechat_qrcode/detect", "d*.caffemodel", OPENCV4, (), 0, 1 / 2048),
    Model("WeChat, upscaler", "wechat_qrcode/sr", "sr.caffemodel", mean=0, scale=1 / 255),
    Model("YOLO-Face", "yoloface_50k/yoloface-50k", TRAINED, mean=0, scale=1 / 256),
    Model("YuFaceDetect", "yufacedetectnet/yufacedetectnet-open-v1", TRAINED, OPENCV4, scale=1),
]

"""What all loss layers share. Each has a scalar top, whose gradient is its loss weight."""

from collections.abc import Container

from pycaffe_lite.core import Blobs, Layer, NetError, Role


class Loss(Layer):
    """By default it compares predictions with labels, to which no gradient flows."""

    num_bottoms: int | range = 2
    roles = Role.SCORER | Role.LOSS
    differentiable_bottoms: Container[int] = (0,)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        first, second = bottom[0].shape, bottom[1].shape
        if not first or first[:1] != second[:1]:
            raise NetError(f"its bottoms must have one batch size, not shapes {first} and {second}")
        if not bottom[0].count:
            raise NetError(f"input {first} is empty")
        self.batch = first[0]
        top[0].reshape()


class ElementwiseLoss(Loss):
    """Compares its first two bottoms element by element."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        if bottom[0].count != bottom[1].count:
            raise NetError(f"it cannot compare shapes {bottom[0].shape} and {bottom[1].shape}")

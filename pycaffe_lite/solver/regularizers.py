"""The two penalties, λ‖w‖₁ and (λ/2)‖w‖², each as a slope and as a proximal step."""

from pycaffe_lite.backends.arrays import Array, ArrayModule


class L1:
    @staticmethod
    def slope(xp: ArrayModule, w: Array, decay: float) -> Array:
        """Following this, as Caffe does, weights hover around zero and rarely land on it."""
        return decay * xp.sign(w)

    @staticmethod
    def squared_slope(w: Array, decay: float) -> Array:
        return decay * decay

    @staticmethod
    def shrink(xp: ArrayModule, w: Array, amount: Array) -> None:
        """Gives exact zeros."""
        w -= xp.clip(w, -amount, amount)


class L2:
    @staticmethod
    def slope(xp: ArrayModule, w: Array, decay: float) -> Array:
        return decay * w

    @staticmethod
    def squared_slope(w: Array, decay: float) -> Array:
        return (decay * w) ** 2

    @staticmethod
    def shrink(xp: ArrayModule, w: Array, amount: Array) -> None:
        w /= 1 + amount

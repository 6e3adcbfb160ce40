"""Reordering axes."""

from pycaffe_lite.core import Blobs, NetError, Role, register
from pycaffe_lite.layer_types.shaping import Transposing


@register("Permute")
class Permute(Transposing):
    """Puts the axes in `order`. Those that it leaves out follow, as they were."""

    roles = Role.ROUTING

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        given, self.folded = list(self.spec.permute_param.order), bottom[0].shape
        self.order = (*given, *(axis for axis in range(len(self.folded)) if axis not in given))
        if len(self.order) != len(self.folded):
            raise NetError(f"order {given} must name distinct axes of input {self.folded}")
        top[0].reshape(*(self.folded[axis] for axis in self.order))

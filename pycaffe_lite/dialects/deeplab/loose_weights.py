"""`strict_dim: false`, by which a Convolution takes over the weights of an InnerProduct."""

from pycaffe_lite.core import Layer, register
from pycaffe_lite.layer_types import convolution, dense
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import StoredArray, StoredWeights


def _evidence(spec: pb.LayerParameter) -> str:
    return "" if spec.strict_dim else "strict_dim: false"


class Loose(Layer):
    """Takes stored blobs of any shape, as long as they hold the right number of values."""

    def own_arrays(self, stored: StoredWeights) -> dict[int, StoredArray]:
        arrays = dict(stored[self.name])
        for i, blob in enumerate(self.blobs):
            if i in arrays and arrays[i].values.size == blob.count:
                arrays[i] = StoredArray(arrays[i].values.reshape(blob.shape))
        return arrays


@register("Convolution", evidence=_evidence, needs_evidence=True)
class Convolution(Loose, convolution.Convolution):
    pass


@register("InnerProduct", evidence=_evidence, needs_evidence=True)
class InnerProduct(Loose, dense.InnerProduct):
    pass

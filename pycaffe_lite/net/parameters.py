"""A net's distinct parameters: their sharing and their multipliers."""

from collections.abc import Sequence
from dataclasses import dataclass

from pycaffe_lite.core import Blob, Layer, Shape
from pycaffe_lite.errors import NetError, locating
from pycaffe_lite.schema import messages as pb


@dataclass
class Parameter:
    blob: Blob
    owner: Layer
    spec: pb.ParamSpec
    """Its multipliers, from every layer that shares it."""

    @property
    def unit_shape(self) -> Shape:
        return self.owner.unit_shape(self.blob)

    @property
    def is_learning_weight(self) -> bool:
        return bool(self.spec.lr_mult and self.owner.is_weight(self.blob))


def collect_parameters(layers: Sequence[Layer]) -> list[Parameter]:
    """Each shared blob once, in the order in which a .solverstate stores their history."""
    sharing = Sharing()
    return [parameter for layer in layers for parameter in sharing.add(layer)]


class Sharing:
    """Joins the blobs that share a name, one layer at a time."""

    def __init__(self) -> None:
        self._by_name: dict[str, Parameter] = {}
        self._layer_names: set[str] = set()

    def add(self, layer: Layer) -> list[Parameter]:
        """Returns the parameters that no earlier layer has."""
        if not (layer.blobs or layer.spec.param):
            return []
        new: list[Parameter] = []
        with locating(layer):
            if layer.blobs and layer.name in self._layer_names:
                raise NetError("an earlier layer with weights has the same name")
            if layer.blobs:
                self._layer_names.add(layer.name)
            for blob, spec in zip(layer.blobs, _param_specs(layer), strict=True):
                blob.needs_grad = spec.lr_mult != 0
                if spec.name in self._by_name:
                    _share(self._by_name[spec.name], blob, spec)
                    continue
                new.append(Parameter(blob, layer, spec))
                if spec.name:
                    self._by_name[spec.name] = new[-1]
        return new


def _param_specs(layer: Layer) -> list[pb.ParamSpec]:
    specs = [pb.copy_of(spec) for spec in layer.spec.param]
    if len(specs) > len(layer.blobs):
        raise NetError(f"it has {len(specs)} param blocks, but {len(layer.blobs)} blobs")
    if not layer.learns and any(spec.HasField("lr_mult") and spec.lr_mult for spec in specs):
        raise NetError("its blobs are statistics, so their lr_mult must be 0")
    specs += [pb.ParamSpec() for _ in layer.blobs[len(specs) :]]
    for spec in specs if not layer.learns else ():
        spec.lr_mult = 0
    return specs


def _share(parameter: Parameter, blob: Blob, spec: pb.ParamSpec) -> None:
    original = parameter.blob
    permissive = pb.enum_name(spec, "share_mode") == "PERMISSIVE"
    if blob.count != original.count or not (permissive or blob.shape == original.shape):
        raise NetError(
            f"shared param '{spec.name}' has shape {blob.shape} here, "
            f"but {original.shape} in {parameter.owner}"
        )
    earlier = dict(parameter.spec.ListFields())
    for field, value in spec.ListFields():
        if earlier.get(field, value) != value and field.name != "share_mode":
            raise NetError(
                f"shared param '{spec.name}' has another {field.name} in an earlier layer"
            )
        parameter.spec.ClearField(field.name)
    parameter.spec.MergeFrom(spec)
    blob.values.share(original.values)
    blob.grads.share(original.grads)

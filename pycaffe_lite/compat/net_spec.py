"""Writing a net as Python expressions: `n.conv = L.Convolution(n.data, num_output=8, ...)`."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping, Sequence
from typing import Any

from pycaffe_lite.core.registry import layer_type_list, meanings_of
from pycaffe_lite.errors import NetError, locating, suggestion
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.fields import assign_proto
from pycaffe_lite.schema.plugin_blocks import PLUGIN_BLOCKS, field_text

_LAYER_FIELDS = pb.LayerParameter.DESCRIPTOR.fields_by_name
_BLOCKS = {
    field.message_type.name.removesuffix("Parameter"): name
    for name, field in reversed(_LAYER_FIELDS.items())  # A later fork may reuse Caffe's message.
    if name.endswith("_param")
}
"""The settings blocks that are named after a layer type, by that type."""


class Top:
    """Output number `n` of the layer `fn`."""

    def __init__(self, fn: "Function", n: int) -> None:
        self.fn, self.n = fn, n

    def to_proto(self) -> pb.NetParameter:
        return to_proto(self)

    def __repr__(self) -> str:
        return f"<Top {self.n} of {self.fn.type_name}>"


class Function:
    """A layer with its inputs. `params` are its settings, and perhaps `ntop` and `in_place`."""

    def __init__(self, type_name: str, inputs: Sequence[Top], params: Mapping[str, Any]) -> None:
        for index, given in enumerate(inputs):
            if not isinstance(given, Top):
                raise TypeError(f"{type_name} input {index} is not a Top (type is {type(given)})")
        self.type_name, self.inputs, self.params = type_name, inputs, dict(params)
        self.ntop: int = self.params.pop("ntop", 1)
        self.in_place: bool = self.params.pop("in_place", False)
        self.tops = tuple(Top(self, n) for n in range(self.ntop))

    def __repr__(self) -> str:
        return f"<Function {self.type_name}>"


Named = Top | Function
"""A layer with no tops stands for itself."""


class NetSpec:
    """Its attributes, or items, name the tops that are assigned to them."""

    tops: dict[str, Named]

    def __init__(self) -> None:
        vars(self)["tops"] = OrderedDict()

    def __getitem__(self, name: str) -> Any:
        return self.tops[name]

    def __setitem__(self, name: str, top: Named) -> None:
        self.tops[name] = top

    def __delitem__(self, name: str) -> None:
        del self.tops[name]

    def __getattr__(self, name: str) -> Any:
        if name not in (tops := vars(self).get("tops", {})):  # A copy starts without them.
            raise AttributeError(f"the NetSpec has no top '{name}'{suggestion(name, tops)}")
        return tops[name]

    __setattr__ = __setitem__

    def __iter__(self) -> Iterator[str]:
        return iter(self.tops)

    def keys(self) -> KeysView[str]:
        return self.tops.keys()

    def to_proto(self) -> pb.NetParameter:
        """All the layers that the named tops need."""
        for name, top in self.tops.items():
            if not isinstance(top, Named):
                raise NetError(f"'{name}' is a {type(top).__name__}, not a layer's top")
        return _Writer({top: name for name, top in self.tops.items()}).write(self.tops.values())

    def __repr__(self) -> str:
        return f"<NetSpec {list(self.tops)}>"


def to_proto(*tops: Named) -> pb.NetParameter:
    """All the layers that these tops need, named after their types."""
    return _Writer({}).write(tops)


class _Writer:
    def __init__(self, names: dict[Named, str]) -> None:
        self.names = names
        self.net = pb.NetParameter()
        self.written: dict[Function, pb.LayerParameter] = {}
        self.unnamed: Counter[str] = Counter()

    def write(self, wanted: Iterable[Named]) -> pb.NetParameter:
        """Each layer follows its inputs. A net can be too deep for recursion."""
        pending = [x.fn if isinstance(x, Top) else x for x in wanted][::-1]
        while pending:
            if missing := [x.fn for x in pending[-1].inputs if x.fn not in self.written]:
                pending += reversed(missing)
            elif (fn := pending.pop()) not in self.written:
                self.written[fn] = self._add(fn)
        return self.net

    def _add(self, fn: Function) -> pb.LayerParameter:
        bottoms = [self.written[x.fn].top[x.n] for x in fn.inputs]
        tops = bottoms if fn.in_place else [self._name(top, fn) for top in fn.tops]
        name = self._name(fn.tops[0] if fn.tops else fn, fn)
        layer = self.net.layer.add(name=name, type=fn.type_name, bottom=bottoms, top=tops)
        with locating(f"layer '{name}' ({fn.type_name})"):
            _assign_settings(layer, dict(fn.params))
        return layer

    def _name(self, named: Named, fn: Function) -> str:
        if named not in self.names:
            self.unnamed[fn.type_name] += 1
            self.names[named] = f"{fn.type_name}{self.unnamed[fn.type_name]}"
        return self.names[named]


def _assign_settings(layer: pb.LayerParameter, settings: dict[str, Any]) -> None:
    """Each goes into the layer's own block, unless it is a field of every layer."""
    named = (meaning.layer_class.settings_field for meaning in meanings_of(layer.type).values())
    block_name = next(filter(None, named), _BLOCKS.get(layer.type, ""))
    if layer.type in PLUGIN_BLOCKS:
        general = {*_LAYER_FIELDS} - {"type", block_name}
        loose = {key: settings.pop(key) for key in list(settings) if key not in general}
        if not isinstance(whole := loose.pop(block_name, {}), Mapping):
            raise NetError(f"{block_name} takes a dict")
        layer.plugin_block.append(field_text(block_name, {**whole, **loose}))
    block = getattr(layer, block_name) if block_name in _LAYER_FIELDS else layer
    own = block.DESCRIPTOR.fields_by_name
    for key, value in settings.items():
        is_general = key in _LAYER_FIELDS and (key.endswith("param") or key not in own)
        assign_proto(layer if is_general else block, key, value)


class Layers:
    """`layers.ReLU(x)` gives a layer's top. With `ntop` it gives several, or the layer if none."""

    def __getattr__(self, type_name: str) -> Callable[..., Any]:
        if type_name.startswith("__"):
            raise AttributeError(type_name)

        def add(*inputs: Top, **settings: Any) -> Any:
            fn = Function(type_name, inputs, settings)
            return fn.tops[0] if fn.ntop == 1 else fn.tops or fn

        return add

    def __dir__(self) -> list[str]:
        return layer_type_list()


class Parameters:
    """`params.Pooling.MAX` is the constant MAX of PoolingParameter."""

    def __getattr__(self, name: str) -> Any:
        return getattr(pb, f"{name}Parameter")


layers, params = Layers(), Parameters()

"""What a file's metadata says about feeding it, and the same in words."""

import re
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from google.protobuf import text_format

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core import Role
from pycaffe_lite.core.random import private_stream
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.export.onnx_graph import Dims
from pycaffe_lite.export.options import Options
from pycaffe_lite.export.preprocessing import Preprocessing, transforms
from pycaffe_lite.export.stripping import Stripped, opened
from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.schema import messages as pb

_CROP_FIELDS = ("crop_size", "crop_height", "crop_width", "crop_h", "crop_w")
_FITS = {
    "WARP": "stretch pictures to",
    "FIT_SMALL_SIZE": "scale pictures until they cover",
    "FIT_LARGE_SIZE_AND_PAD": "scale pictures to fit, and pad them to",
}


def plan_sizing(stripped: Stripped, options: Options) -> dict[str, str]:
    """Metadata on how a picture comes to the size of each input of four axes."""
    metadata, found = {}, transforms(stripped, pb.TRAIN) | transforms(stripped, pb.TEST)
    for name in stripped.net.inputs:
        if len(shape := stripped.net.blobs[name].shape) != 4:
            continue
        resize = pb.ResizeParameter(height=shape[2], width=shape[3])
        if (p := found.get(name)) and name not in (options.get("shapes") or ()):
            crops = any(getattr(p, field) for field in _CROP_FIELDS)
            if p.HasField("resize_param"):
                resize = p.resize_param
            elif crops:
                resize.height, resize.width = _uncropped(stripped, name) or shape[2:]
            if crops and resize.height >= shape[2] and resize.width >= shape[3]:
                metadata[f"crop:{name}"] = f"{shape[2]},{shape[3]}"
        metadata[f"resize_param:{name}"] = text_format.MessageToString(resize, as_one_line=True)
    return metadata


def _uncropped(stripped: Stripped, name: str) -> Shape | None:
    """The size of the data's first picture, if the data is at hand."""
    for source in in_phase(stripped.original, stripped.net.defined_in).having(Role.READS_FILES):
        if name in source.spec.top:
            for field in _CROP_FIELDS:
                source.spec.transform_param.ClearField(field)
            with suppress(CaffeError), private_stream():
                return opened(source, [name])[name][2:]
    return None


@dataclass(frozen=True)
class Port:
    """One input of a file."""

    name: str
    declared: Dims
    takes_bytes: bool
    metadata: Mapping[str, str]

    def _entry(self, kind: str) -> str:
        return self.metadata.get(f"{kind}:{self.name}", "")

    @property
    def dims(self) -> Dims:
        """In Caffe's order."""
        return tuple(self.declared[i] for i in (0, 3, 1, 2)) if self.takes_bytes else self.declared

    @property
    def order(self) -> list[int] | None:
        found = re.search(r"channel_order: ([\d,]+)", self._entry("built_in"))
        return list(map(int, found[1].split(","))) if found else None

    @property
    def takes_pixels(self) -> bool:
        """Whether the caller leaves the mean and the scale to the file."""
        return self.takes_bytes or self._scales

    @property
    def tells_values(self) -> bool:
        return bool(self._entry("transform_param") or self._scales)

    @property
    def _scales(self) -> bool:
        return bool(re.search("mean|scale", self._entry("built_in")))

    @property
    def transform(self) -> pb.TransformationParameter:
        return text_format.Parse(self._entry("transform_param"), pb.TransformationParameter())

    @property
    def resize(self) -> pb.ResizeParameter | None:
        if text := self._entry("resize_param"):
            return text_format.Parse(text, pb.ResizeParameter())
        return self.transform.resize_param if self.transform.HasField("resize_param") else None

    @property
    def crop(self) -> Shape:
        return tuple(map(int, re.findall(r"\d+", self._entry("crop"))))

    def as_taken(self, x: Array) -> Array:
        """From the net's own layout and order of channels."""
        steps = Preprocessing(self.order, takes_bytes=self.takes_bytes)
        return np.ascontiguousarray(steps.as_taken(steps.undo(x.astype(np.float32, copy=False))))

    def describe(self) -> dict[str, str]:
        topics = {"layout": "uint8" if self.takes_bytes else "float32"}
        if len(self.dims) == 4:
            topics["layout"] += ", NHWC" if self.takes_bytes else ", NCHW"
            topics |= {"size": self._sizing(), "channels": self._colours()}
        topics |= {"values": self._values(), "built in": self._entry("built_in") or "nothing"}
        return {topic: advice for topic, advice in topics.items() if advice}

    def _sizing(self) -> str:
        if not (p := self.resize):
            return ""
        text = f"{_FITS[pb.enum_name(p, 'resize_mode')]} {p.height} x {p.width}"
        if self.crop:
            text += f", and take the central {self.crop[0]} x {self.crop[1]}"
        is_free = any(isinstance(side, str) for side in self.dims[2:])
        return f"{text}, as the net has it; other sizes run too" if is_free else text

    def _colours(self) -> str:
        if self.dims[1] != 3:
            return "grey" if self.dims[1] == 1 else ""
        colours = ", ".join(("blue", "green", "red")[i] for i in np.argsort(self.order or range(3)))
        if self._entry("transform_param"):
            return colours
        return f"{colours}, if it was trained on Caffe's usual order; the net does not tell"

    def _values(self) -> str:
        p, built_in = self.transform, self._entry("built_in")
        mean = ", ".join(map(str, np.array(p.mean_value, np.float32)))
        mean += " (blue, green, red)" * (len(p.mean_value) == 3)
        steps = {}
        if mean or p.mean_file:
            steps["mean"] = f"subtract {mean or f'the mean image in {p.mean_file}'}"
        if p.scale != 1:
            steps["scale"] = f"multiply by {np.float32(p.scale)!s}"
        pixels = "pixels from 0 to 255" if len(self.dims) == 4 else "the data as it is stored"
        if missing := " and ".join(text for step, text in steps.items() if step not in built_in):
            if self.takes_pixels:
                return f"{pixels}, but the file does not {missing}, as the data layer did"
            return f"{pixels}, and then {missing} yourself, or export with --preprocess"
        if self.tells_values:
            return pixels
        if len(self.dims) != 4:
            return "as in training"
        advice = "export with --mean and --scale if training had them"
        return f"the net does not tell their range, mean or scale; {advice}"


def describe_inputs(
    inputs: Mapping[str, Dims], as_bytes: Container[str], metadata: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    return {
        name: Port(name, x, name in as_bytes, metadata).describe() for name, x in inputs.items()
    }

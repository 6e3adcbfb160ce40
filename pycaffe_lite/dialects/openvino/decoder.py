"""The decoder of the nets that read licence plates."""

from collections.abc import Iterator

from pycaffe_lite.core import Blobs, NetError, register
from pycaffe_lite.core.layer import describe
from pycaffe_lite.dialects.settling import NET_EVIDENCE
from pycaffe_lite.layer_types import ctc
from pycaffe_lite.schema import messages as pb


@register("CTCGreedyDecoder")
class CTCGreedyDecoder(ctc.GreedyDecoder):
    """The blank is the last class. A second bottom (T, N) is 0 where a sequence has ended.

    The first step always counts, so the mask may start with 0, as an LSTM's `cont` does.
    """

    num_bottoms, default_blank = 2, -1

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        if bottom[1].shape != (shape := (self.steps, self.samples)):
            raise NetError(
                f"its mask must have shape {shape}, not {bottom[1].shape}; "
                "if it holds labels, give --fork ocr"
            )

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        lengths = ctc.lengths_from(bottom[1].values.read_on_host())
        top[0].values.assign(self.decode(bottom[0], lengths))


def _masked_decoders(net: pb.NetParameter) -> Iterator[tuple[pb.LayerParameter, str, str]]:
    """OpenVINO's files state `ctc_merge_repeated`, and no loss takes their mask as its labels."""
    labels = {name for layer in net.layer if "Loss" in layer.type for name in layer.bottom[-1:]}
    for layer in net.layer:
        may_have_mask = len(layer.bottom) == 2 and layer.bottom[1] not in labels
        if may_have_mask and layer.ctc_decoder_param.HasField("ctc_merge_repeated"):
            yield layer, "openvino", f"{describe(layer)} has ctc_merge_repeated and a second bottom"


NET_EVIDENCE.append(_masked_decoders)

"""The part of a state that belongs to layers and random streams, on one rank or on several.

Rank 0's is stored whole. Of each other rank, only what it does not have in common with rank 0 is.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from pycaffe_lite.core import Blob, Layer
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.core.ranks import Ranks
from pycaffe_lite.errors import FileError
from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import decode_array, encode_array

_OWN_FIELDS = ("random_stream", "sampling_stream", "state")
"""The fields of a LayerProgress that differ by rank. The others give a shared place in the data."""


def save_progress(state: pb.SolverState, nets: Sequence[Net], ranks: Ranks) -> None:
    """Only rank 0's `state` comes out complete."""
    state.random_stream.CopyFrom(STREAM.save())
    for index, layer, progress in _progressing(nets):
        progress.net, progress.layer = index, layer.name
        state.progress.append(progress)
    if ranks.count == 1:
        return
    own = pb.RankState(random_stream=state.random_stream)
    own.progress.extend(pb.LayerProgress(**_fields(p, own=True)) for p in state.progress)
    arrays = [blob.values.read_on_host() for blob in _untrained(nets[0])]
    digests = [sha256(array).digest() for array in arrays]
    for array, digest, first in zip(arrays, digests, ranks.broadcast(digests), strict=True):
        stored = own.untrained.add()
        if digest != first:
            encode_array(stored, array)
    state.other_ranks.extend(ranks.gather(own)[1:])


def restore_progress(state: pb.SolverState, nets: Sequence[Net], rank: int) -> None:
    """A rank that the saved run did not have keeps the random streams that it started with."""
    saved, holder = list(state.progress), state
    if rank:
        holder = state.other_ranks[rank - 1] if rank <= len(state.other_ranks) else pb.RankState()
        saved = [pb.LayerProgress(**_fields(progress, own=False)) for progress in saved]
        for progress, own in zip(saved, holder.progress, strict=False):
            progress.MergeFrom(own)
        _restore_untrained(holder.untrained, _untrained(nets[0]))
    if holder.HasField("random_stream"):
        STREAM.restore(holder.random_stream)
    for index, layer, _ in _progressing(nets):
        matches = (p for p in saved if (p.net, p.layer) == (index, layer.name))
        if (progress := next(matches, None)) is not None:
            saved.remove(progress)
            if progress != pb.LayerProgress(net=index, layer=layer.name):
                layer.restore_progress(progress)


def _progressing(nets: Sequence[Net]) -> Iterator[tuple[int, Layer, pb.LayerProgress]]:
    for index, net in enumerate(nets):
        for layer in net.core_layers:
            if (progress := layer.save_progress()) is not None:
                yield index, layer, progress


def _fields(progress: pb.LayerProgress, *, own: bool) -> dict[str, object]:
    return {f.name: value for f, value in progress.ListFields() if (f.name in _OWN_FIELDS) == own}


def _untrained(net: Net) -> list[Blob]:
    """A layer may change these itself, as BatchNorm does, and then each rank has its own."""
    return [parameter.blob for parameter in net.parameters if not parameter.spec.lr_mult]


def _restore_untrained(saved: Sequence[pb.BlobProto], blobs: Sequence[Blob]) -> None:
    if len(saved) != len(blobs):  # Other layers are frozen now, so rank 0's values will do.
        return
    for stored, blob in zip(saved, blobs, strict=True):
        if stored.HasField("shape"):
            if not (array := decode_array(stored, "a rank's blob")).fits(blob.shape):
                raise FileError(f"a rank's blob has shape {array.values.shape}, not {blob.shape}")
            blob.values.assign(array.values)

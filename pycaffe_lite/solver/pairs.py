"""Keeping a snapshot's weights and its state together."""

from pathlib import Path
from zlib import crc32

from pycaffe_lite.errors import FileError
from pycaffe_lite.files import StrPath, staged
from pycaffe_lite.net import Net
from pycaffe_lite.net.weights import save_hdf5_weights, save_weights
from pycaffe_lite.schema import binary, hdf5
from pycaffe_lite.schema import messages as pb


def write_pair(net: Net, state: pb.SolverState, state_file: str, *, diffs: bool) -> None:
    """Replaces neither file until both are written, and never leaves a state without weights."""
    mark = 0
    for parameter in net.parameters:
        mark = crc32(parameter.blob.values.read_on_host(), mark)
    with staged(state_file) as draft:
        if state_file.endswith(".h5"):
            hdf5.write_state(draft, state, mark)
            save_hdf5_weights(net.core_layers, state.learned_net, diffs=diffs, pair=mark)
        else:
            binary.write_message(draft, state, mark)
            save_weights(net.name, net.core_layers, state.learned_net, diffs=diffs, pair=mark)


def load_partner(net: Net, weights_file: Path, state_file: StrPath) -> None:
    """Refuses another snapshot's weights. Those that someone has edited and saved have no mark."""
    marks = {_mark(weights_file), _mark(state_file)}
    if len(marks - {0}) > 1:
        raise FileError(
            f"{weights_file} is from another snapshot than this state, or is damaged; "
            "a later run may have replaced it. To start from it, give it as the weights"
        )
    net.copy_from(weights_file, complete=True)


def _mark(path: StrPath) -> int:
    if not Path(path).is_file():  # A pipe has been used up.
        return 0
    return hdf5.read_pair_mark(path) if hdf5.is_hdf5(path) else binary.read_pair_mark(path)

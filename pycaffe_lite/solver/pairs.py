"""Keeping a snapshot's weights and its state together."""

from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path, PureWindowsPath
from zlib import crc32

from pycaffe_lite.errors import FileError
from pycaffe_lite.files import StrPath, as_path, staged
from pycaffe_lite.net import Net
from pycaffe_lite.net.weights import save_hdf5_weights, save_weights
from pycaffe_lite.schema import binary, hdf5
from pycaffe_lite.schema import messages as pb


def write_pair(
    net: Net,
    state: pb.SolverState,
    weights_file: str,
    state_file: str,
    *,
    diffs: bool,
    make_room: Callable[[dict[Path, Path]], None],
) -> None:
    """Replaces neither file until both are written, and never leaves a state without weights.

    In between, `make_room` is given the draft for each name.
    """
    state.learned_net = weights_file.encode(errors="replace")  # Protobuf takes only UTF-8.
    mark = 0  # A checksum of the weights. Both files store it, to show that they belong together.
    for blob in chain.from_iterable(net.params.values()):
        mark = crc32(blob.values.read_on_host(), mark)
    with staged(state_file) as state_draft, staged(weights_file) as weights_draft:
        if state_file.endswith(".h5"):
            hdf5.write_state(state_draft, state, mark)
            save_hdf5_weights(net.core_layers, weights_draft, diffs=diffs, pair=mark)
        else:
            binary.write_message(state_draft, state, mark)
            save_weights(net.name, net.core_layers, weights_draft, diffs=diffs, pair=mark)
        make_room({Path(state_file): state_draft, Path(weights_file): weights_draft})


def load_partner(net: Net, state: pb.SolverState, state_file: StrPath) -> None:
    """Loads the weights that share the state's mark. Weights that were edited have none."""
    first, *others = _find_weights(as_path(state.learned_net), Path(state_file))
    mark = _mark(state_file)
    partner = first if not mark or _mark(first) in (0, mark) else None
    # If the pair was renamed, a later run's weights may now have the recorded name.
    if not (partner := partner or next((p for p in others if _mark(p) == mark), None)):
        raise FileError(
            f"{first} is from another snapshot than this state, or is damaged; "
            "a later run may have replaced it. To start from it, give it as the weights"
        )
    net.copy_from(partner, complete=True)


def _find_weights(learned_net: str, state_file: Path) -> list[Path]:
    """The files that may be the state's weights. One beside it is likeliest, so it is first."""
    beside = state_file.parent / PureWindowsPath(learned_net).name
    renamed = state_file.with_name(state_file.name.replace(".solverstate", ".caffemodel"))
    found = []
    for place in (beside, Path(learned_net), renamed):
        with suppress(OSError):
            if place != state_file and place.is_file():
                found.append(place)
    if not found:
        raise FileError(f"its weights are missing: there is no {beside} or {learned_net}")
    return found


def _mark(path: StrPath) -> int:
    if not Path(path).is_file():  # A pipe cannot be read a second time.
        return 0
    return hdf5.read_pair_mark(path) if hdf5.is_hdf5(path) else binary.read_pair_mark(path)

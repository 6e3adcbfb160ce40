"""Checks that ranks are one job: alike in their settings, and different in their data."""

from zlib import crc32

from pycaffe_lite.core.ranks import Ranks
from pycaffe_lite.errors import SolverError
from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.settings import START_FIELDS

_FREE_FIELDS = START_FIELDS | {"snapshot_prefix"}


def _unlike_rank_0(settings: pb.SolverParameter, ranks: Ranks) -> list[str]:
    own = {f.name: str(value) for f, value in settings.ListFields() if f.name not in _FREE_FIELDS}
    first = ranks.broadcast(own)
    return sorted({name for name, _ in own.items() ^ first.items()})


def check_same_settings(settings: pb.SolverParameter, ranks: Ranks) -> None:
    """Ranks that updated their weights in different ways would drift apart unnoticed."""
    if differing := _unlike_rank_0(settings, ranks):
        raise SolverError(f"its settings differ from rank 0's in {', '.join(differing)}")


def check_same_edits(settings: pb.SolverParameter, ranks: Ranks) -> None:
    """Raises on every rank, so that a script can put it right and go on."""
    found = ranks.broadcast(ranks.gather(_unlike_rank_0(settings, ranks)))
    if differing := sorted({name for names in found for name in names}):
        raise SolverError(
            f"solver.param: the ranks' settings differ now in {', '.join(differing)}; "
            "make the same edits on all"
        )


def check_same_state(state: pb.SolverState, ranks: Ranks) -> None:
    """On several machines, one path may lead to different files."""
    if ranks.count > 1 and not ranks.agree(crc32(state.SerializeToString())):
        raise SolverError("the ranks have read different states")


def have_same_batch(net: Net, ranks: Ranks) -> bool:
    """True if a Python layer, or the script that fills an Input, takes no notice of its rank."""
    if ranks.count == 1:
        return False
    tops = (blob for node in net.nodes if not node.bottom for blob in node.top)
    return ranks.agree([crc32(blob.values.read_on_host()) for blob in tops])

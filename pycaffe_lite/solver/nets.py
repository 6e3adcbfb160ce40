"""The training net and the test nets that a solver's settings describe."""

from pathlib import Path

from pycaffe_lite.errors import SolverError, locating
from pycaffe_lite.files import locate
from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net
from pycaffe_lite.schema.upgrade import upgrade_net

_TRAIN_FIELDS = ("net", "net_param", "train_net", "train_net_param")


def build_nets(p: pb.SolverParameter, defined_in: Path | None) -> tuple[Net, list[Net]]:
    with locating(defined_in):
        train_source, test_sources = _sources(p)
    states = p.test_state or [pb.NetState()] * len(test_sources)
    train_net = _build(train_source, pb.TRAIN, p.train_state, defined_in)
    test_nets = [
        _build(source, pb.TEST, state, defined_in)
        for source, state in zip(test_sources, states, strict=True)
    ]
    for net in test_nets:
        net.debug_info = p.debug_info
        with locating(net.defined_in):
            net.share_with(train_net)
    return train_net, test_nets


def _sources(p: pb.SolverParameter) -> tuple[str | pb.NetParameter, list[str | pb.NetParameter]]:
    """Each net as a file name or an inline definition."""
    given = [field for field in _TRAIN_FIELDS if p.HasField(field)]
    if len(given) != 1:
        raise SolverError(f"give exactly one of {', '.join(_TRAIN_FIELDS)}")
    train, tests = getattr(p, given[0]), [*p.test_net_param, *p.test_net]
    if given[0] in ("net", "net_param"):  # It serves for every test_iter that is left over.
        tests += [train] * (len(p.test_iter) - len(tests))
    if len(p.test_iter) != len(tests):
        raise SolverError(f"there are {len(p.test_iter)} test_iter for {len(tests)} test nets")
    if len(p.test_state) not in (0, len(tests)):
        raise SolverError(f"there are {len(p.test_state)} test_state for {len(tests)} test nets")
    if tests and p.test_interval <= 0:
        raise SolverError("test nets need a test_interval above 0")
    return train, tests


def _build(
    source: str | pb.NetParameter, phase: int, state: pb.NetState, defined_in: Path | None
) -> Net:
    if isinstance(source, str):
        with locating(defined_in):
            defined_in = locate(source, defined_in)
        spec = read_net(defined_in)
    else:
        spec = pb.copy_of(source)
        upgrade_net(spec, str(defined_in or "the solver's net"))
    if not spec.state.HasField("phase"):
        spec.state.phase = phase
    spec.state.MergeFrom(state)
    return Net.from_spec(spec, defined_in)

"""The training net and the test nets that a solver's settings describe."""

from pathlib import Path
from typing import Any

from pycaffe_lite.core.ranks import job, sharing_data
from pycaffe_lite.errors import SolverError, locating
from pycaffe_lite.files import locate
from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net
from pycaffe_lite.schema.upgrade import upgrade_net
from pycaffe_lite.solver.settings import weights_files

_TRAIN_FIELDS = ("net", "net_param", "train_net", "train_net_param")

Source = Any
"""A file's name, or a NetParameter."""


def build_nets(p: pb.SolverParameter, defined_in: Path | None) -> tuple[Net, list[Net]]:
    """Only rank 0 has test nets, and they read all their data."""
    with locating(defined_in):
        train, tests = train_source(p), tested_sources(p)
    with sharing_data():
        train_net = _build(p, train, pb.TRAIN, p.train_state, defined_in)
    if job().rank:
        return train_net, []
    test_nets = [_build(p, source, pb.TEST, state, defined_in) for source, state in tests]
    for net in test_nets:
        net.debug_info = p.debug_info
        with locating(net.defined_in):
            net.share_with(train_net)
    return train_net, test_nets


def train_source(p: pb.SolverParameter) -> Source:
    given = [field for field in _TRAIN_FIELDS if p.HasField(field)]
    if len(given) != 1:
        raise SolverError(f"give exactly one of {', '.join(_TRAIN_FIELDS)}")
    return getattr(p, given[0])


def tested_sources(p: pb.SolverParameter) -> list[tuple[Source, pb.NetState]]:
    tests = [*p.test_net_param, *p.test_net]
    if p.HasField("net") or p.HasField("net_param"):  # It serves for each test_iter left over.
        tests += [train_source(p)] * (len(p.test_iter) - len(tests))
    if len(p.test_iter) != len(tests):
        raise SolverError(f"there are {len(p.test_iter)} test_iter for {len(tests)} test nets")
    if len(p.test_state) not in (0, len(tests)):
        raise SolverError(f"there are {len(p.test_state)} test_state for {len(tests)} test nets")
    if tests and p.test_interval <= 0:
        raise SolverError("test nets need a test_interval above 0")
    return list(zip(tests, p.test_state or [pb.NetState()] * len(tests), strict=True))


def apply_state(spec: pb.NetParameter, phase: int, state: pb.NetState) -> None:
    """The net's own state overrides the phase of its role, and the solver's overrides both."""
    if not spec.state.HasField("phase"):
        spec.state.phase = phase
    spec.state.MergeFrom(state)


def _build(
    p: pb.SolverParameter, source: Source, phase: int, state: pb.NetState, defined_in: Path | None
) -> Net:
    weights = [locate(name, defined_in) for name in weights_files(p)]
    if isinstance(source, str):
        with locating(defined_in):
            defined_in = locate(source, defined_in)
        spec = read_net(defined_in)
    else:
        spec = pb.copy_of(source)
        upgrade_net(spec, str(defined_in or "the solver's net"))
    apply_state(spec, phase, state)
    return Net.from_spec(spec, defined_in, p.fork, weights)

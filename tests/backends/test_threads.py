from pathlib import Path

import pytest

from pycaffe_lite import limits
from pycaffe_lite.backends.threads import set_num_threads
from pycaffe_lite.errors import DeviceError
from tests.support import write


@pytest.fixture(autouse=True)
def system_files_here(monkeypatch):
    monkeypatch.setattr(limits, "_PROC", Path())
    monkeypatch.setattr(limits, "_CGROUPS", Path())


def cpu_quotas(memberships):
    write("self/cgroup", memberships)
    return limits.cpu_quotas()


def test_quotas_in_cgroup_v2_come_from_every_level():
    write("cpu.max", "max 100000\n")
    write("a/cpu.max", "250000 100000\n")
    write("a/b/cpu.max", "800000 100000\n")
    assert cpu_quotas("0::/a/b\n") == [8, 3]


@pytest.mark.parametrize(("quota", "expected"), [(50_000, [1]), (-1, [])])
def test_quotas_in_cgroup_v1_as_a_container_sees_them(quota, expected):
    write("cpu,cpuacct/cpu.cfs_quota_us", f"{quota}\n")
    write("cpu,cpuacct/cpu.cfs_period_us", "100000\n")
    assert cpu_quotas("4:memory:/x\n3:cpu,cpuacct:/docker/x\n") == expected


def test_a_thread_count_must_be_positive():
    with pytest.raises(DeviceError, match="from 1 to"):
        set_num_threads(0)

import pytest


@pytest.fixture
def leveldb():
    return pytest.importorskip("plyvel")


@pytest.fixture(params=["lmdb", "leveldb"])
def kind(request):
    """Runs a test on each kind of database."""
    if request.param == "leveldb":
        request.getfixturevalue("leveldb")
    return request.param

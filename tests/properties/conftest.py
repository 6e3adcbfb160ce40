import random

import pytest


@pytest.fixture
def r(request):
    return random.Random(request.param)

import pytest

from tests.released.tables import RELEASES


@pytest.fixture(params=RELEASES, ids=lambda each: each.name)
def release(request):
    """The folder of a release's record."""
    return request.param

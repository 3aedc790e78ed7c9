import pytest


@pytest.fixture(params=["here", "over ssh"])
def where(request):
    """The keys that make a command run there."""
    if request.param == "here":
        return ""
    request.getfixturevalue("sshd")
    return "ssh: far,"

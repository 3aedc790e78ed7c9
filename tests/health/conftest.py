import pytest

from tests.health.helpers import Mailbox


@pytest.fixture
def mailbox(site, smtp):
    mailbox = Mailbox(smtp)
    mailbox.watch(site)
    return mailbox

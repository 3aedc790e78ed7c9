import pytest

from checkerd.process.http_address import Address, proxy_for
from checkerd.process.http_client import HttpRequest, WebError, answer_to


def test_a_proxy_of_another_kind_is_refused_without_quoting_it():
    with pytest.raises(ValueError, match="http_proxy must be an http or https URL") as caught:
        proxy_for(Address.of("http://example.com"), {"http_proxy": "socks5://bob:swordfish@proxy"})
    assert "swordfish" not in str(caught.value)


def test_a_header_that_cannot_be_sent_is_not_quoted(web, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    request = HttpRequest("GET", f"http://{web.address}/", {"X-Key": "sword\nfish"}, None)
    with pytest.raises(WebError, match="a header cannot be sent") as caught, answer_to(request, 10):
        pass
    assert "sword" not in str(caught.value) and not web.requests

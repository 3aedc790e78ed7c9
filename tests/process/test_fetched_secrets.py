import pytest

from checkerd.process.secret_fetch_stderr import WITHHELD, SecretFetchStderr


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ('set -x; t=$(cat "$SITE/vault"); echo "{\\"t\\": \\"$t\\"}"', None),
        (
            't=$(cat "$SITE/vault"); echo "got $t" >&2; echo "{\\"t\\": \\"$t\\"}"; echo it is sealed >&2; exit 2',
            "sealed",
        ),
        ('set -x; t=$(cat "$SITE/vault"); echo "$t has expired" >&2; exit 2', "*** has expired"),
    ],
)
def test_the_stderr_of_a_command_that_fetches_a_secret_does_not_keep_it(site, where, script, error):
    (site.root / "vault").write_text("swordfish")
    (site.root / "script").write_text(script)
    record = site.run(f"""
        vars: {{token: {{type: string, secret: true}}}}
        steps: {{s: {{action: {{{where} apicall: bash {site.root}/script, parse: {{filter: t, var: token}}}}}}}}
    """)
    logs = {path.name: path.read_text() for path in (site.root / "log/main/latest").iterdir()}
    assert "swordfish" not in f"{record}{logs}"
    if error:
        assert error in record["run_error"] and error in logs["stderr"]
    else:
        assert (record["run_error"], logs["stderr"]) == (None, f"{WITHHELD}\n")


@pytest.mark.parametrize(
    ("stdout", "stderr", "shown"),
    [
        ("", "curl: (7) Failed to connect to 10.0.0.1 port 8200", "curl: (7) Failed to connect to 10.0.0.1 port 8200"),
        ("user=bob;pw=p@ss!w", "bad: <p@ss!w> p%40ss%21w", "bad: *** ***"),
        ("prefixsword", "got sword", "got ***"),
        ("swordfish", "got XswordfishX", "got ***"),
        ("swordfish", "got sw\x1b[1mor\x1b[mdf\x1b[1mish", "got ***"),
        ("abc", "got abc", "got ***"),
        ("", "token hvs.CAESIJ7x9Qk2 is revoked", "token *** is revoked"),
        ("", "+ key='one\ntwo'\n+ login -p three\ndenied: two", "+ key=***\n+ login ***\ndenied: ***"),
        ("", "+ export key=sword\ndenied: sword", "+ export ***\ndenied: ***"),
        ("x" * 2_000_000, "anything", WITHHELD),
        ("", "swordfish" + " no" * 665, "…" + " no" * 665),
    ],
    ids=range(11),
)
def test_what_may_be_secret_is_masked_in_the_reason_for_a_failure(stdout, stderr, shown):
    output = SecretFetchStderr(is_request=False)
    output.take_stdout(stdout.encode())
    output.take_stderr(stderr.encode())
    assert output.shown_stderr(has_failed=True) == shown


def test_a_requests_status_is_shown_though_the_body_repeats_it():
    output = SecretFetchStderr(is_request=True)
    output.take_stdout(b'{"code": 403, "token": "swordfish"}')
    output.take_stderr(b"status 403 swordfish")
    assert output.shown_stderr(has_failed=True) == "status 403 ***"

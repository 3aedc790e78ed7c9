import shlex

import pytest

from checkerd.tools.authoring.shell_text import code_in, remote_code_in


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("bash -o pipefail -ec CODE name", [("bash", "CODE")]),
        ("sh -c", []),
        ("su ann -c CODE", [("su", "CODE")]),
        ("su --command=CODE", [("su", "--command=CODE")]),
        ("su ann", []),
        ("runuser -u ann -- grep -c word", []),
    ],
)
def test_the_code_of_a_command_line_is_found(line, found):
    assert list(code_in(shlex.split(line))) == found


@pytest.mark.parametrize(("line", "code"), [("sudo -u ann ssh -p 22 host ls /", "ls /"), ("ssh -v host", "")])
def test_the_code_that_ssh_sends_is_found(line, code):
    assert remote_code_in(shlex.split(line)) == code

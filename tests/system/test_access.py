"""What an ordinary user gets from the system's daemon."""

import json
import re

import pytest

from tests.harness import until

pytestmark = pytest.mark.xdist_group("test host")
CONFIG = "/etc/checkerd/checkerd.yaml"
RECEIVER = r"""
    import socket, struct
    with socket.create_server(("127.0.0.1", 10078)) as server, open("/run/heard", "ab", 0) as heard:
        while True:
            with server.accept()[0] as peer, peer.makefile("rb") as message:
                if message.read(5) == b"ZBXD\1":
                    heard.write(message.read(struct.unpack("<Q", message.read(8))[0]) + b"\n")
                    answer = b'{"response": "success", "info": "processed: 1; failed: 0; total: 1; seconds spent: 0.1"}'
                    peer.sendall(b"ZBXD\1" + struct.pack("<Q", len(answer)) + answer)
                else:
                    heard.write(message.readline())
                    peer.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nOK")
                    message.read()
"""


@pytest.fixture
def configure(host):
    before = host.sh(f"cat {CONFIG}")
    yield lambda text: (host.write(CONFIG, text), host.sh("checker reload"))
    host.write(CONFIG, before + "\n")


def test_roots_state_logs_locks_and_secrets_are_closed_to_a_user(host):
    host.procedure(
        "job",
        """
        vars: {token: {default: token-Pw5, secret: true}}
        steps: {s: {action: {shell: 'echo "$token" >&2; exit 3'}}}
        """,
    )
    assert host.json("procedure execute job --wait")["run_error"].endswith("***")
    host.sh("useradd -m nosy; useradd -m neighbour; chmod 755 /home/neighbour")
    host.sh("checker-wrap --lock --name roots echo hello; runuser -l neighbour -c 'checker-wrap --lock echo hello'")
    folders = "/var/lib/checkerd /var/log/checkerd /run/checkerd /home/neighbour/.local/state/checkerd"
    paths = host.sh(f"find {folders} -type f -o -type s")
    assert "locks" in paths and "/home/neighbour" in paths
    look = 'while read -r path; do if [ -r "$path" -o -w "$path" ]; then echo "$path"; fi; done'
    assert host.sh(f"runuser -u nosy -- sh -c '{look}'", paths.encode() + b"\n") == "/run/checkerd/report.sock"
    journal = until(lambda: "task ended" in (text := host.sh("journalctl -u checkerd -n 20")) and text)
    assert "-Pw5" not in journal


def test_a_user_cannot_vouch_for_anothers_job(host, configure):
    host.write("/run/receiver.py", RECEIVER)
    host.sh("useradd -m poser; systemd-run --collect python3 /run/receiver.py")
    until(lambda: host.holds("test -e /run/heard"))
    configure("""
        notifiers:
          ping: {healthchecks: "http://127.0.0.1:10078/ping"}
          by-name: {zabbix: {item: "{{ @run.task_name }}.ok", server: "127.0.0.1:10078"}}
          by-user: {zabbix: {item: "{{ @run.task_name }}[{{ @run.user }}]", server: "127.0.0.1:10078"}}
    """)

    def heard():
        until(lambda: not host.json("status")["notifications_pending"])
        lines = host.sh("cat /run/heard; : >/run/heard").splitlines()
        return {json.loads(line)["data"][0]["key"] if line[0] == "{" else re.split("[? ]", line)[0] for line in lines}

    wrap = "checker-wrap --name backup --notify ping --notify by-name --notify by-user"
    assert "only from root" in host.run(f"runuser -u poser -- {wrap} true").stderr
    host.run(f"runuser -u poser -- env USER=root LOGNAME=root {wrap} false")
    assert heard() == {"backup[poser]", "/ping/fail"}
    assert [task["user"] for task in host.json("task list")] == ["poser", "poser"]
    host.sh(f"{wrap} true")
    assert heard() == {"backup[root]", "backup.ok", "/ping/start", "/ping"}


def test_a_users_flood_of_reports_is_cut_off_and_roots_still_count(host):
    host.write(
        "/run/flood.py",
        r"""
        import socket
        for _ in range(5000):
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect("/run/checkerd/report.sock")
                try:
                    connection.sendall(b"{}\n")
                except ConnectionError:
                    pass
                if b"too many reports" in (answer := connection.recv(1000)):
                    break
        print(answer.decode())
        """,
    )
    assert "too many reports" in host.sh("chmod 644 /run/flood.py; runuser -u nobody -- python3 /run/flood.py")
    host.sh("checker-wrap --name roots true")
    assert host.statuses("roots") == ["SUCCESS"]

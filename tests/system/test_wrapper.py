import json
import os
import shutil
import textwrap

import pytest

from tests.harness import until

pytestmark = pytest.mark.xdist_group("test host")


@pytest.mark.skipif(not os.path.exists("/usr/sbin/cron"), reason="needs Debian's cron")
def test_the_wrapper_under_real_cron_as_an_ordinary_user(host):
    host.sh("useradd -m worker; install -m 1777 -d /run/mail")
    host.sh(
        "rm -f /usr/sbin/sendmail; printf '#!/bin/sh\\ncat >/run/mail/.$$ && mv /run/mail/.$$ /run/mail/$$\\n' >/usr/sbin/sendmail; chmod 755 /usr/sbin/sendmail"
    )
    host.sh(
        """sed 's/^    "$@"$/    echo from-the-template; false/' /usr/local/share/checkerd/wrapper/template.sh >/usr/local/bin/weekly; chmod 755 /usr/local/bin/weekly"""
    )
    # @reboot fires as soon as cron starts, in the same bare environment as any other line.
    crontab = """
        @reboot /usr/local/bin/checker-wrap --lock --name quiet env
        @reboot /usr/local/bin/checker-wrap --name unheard sh -c 'echo for-cron-to-mail; exit 3'
        @reboot REPORT_MAIL=ops@example.com MAX_EXECUTION_TIME=0.5 /usr/local/bin/checker-wrap --name slow sleep 60
        @reboot REPORT_MAIL=ops@example.com /usr/local/bin/weekly
    """
    host.sh("crontab -u worker -; rm -f /run/crond.reboot; systemctl start cron", textwrap.dedent(crontab).encode())
    until(lambda: len(host.sh("ls /run/mail").split()) == 3 and len(host.json("task list")) == 4)
    mails = sorted(host.sh(f"cat /run/mail/{name}") for name in host.sh("systemctl stop cron; ls /run/mail").split())
    assert "Cron Daemon" in mails[-1] + mails[0] and sum("for-cron-to-mail" in mail for mail in mails) == 1
    assert (
        sum(
            "To: ops@example.com" in mail and ("slow timed out" in mail or "+ echo from-the-template" in mail)
            for mail in mails
        )
        == 2
    )
    statuses = {(task["task_name"], task["user"]): task["task_status"] for task in host.json("task list")}
    assert statuses == {
        ("quiet", "worker"): "SUCCESS",
        ("unheard", "worker"): "ERROR",
        ("slow", "worker"): "TIMEOUT",
        ("weekly", "worker"): "ERROR",
    }
    environment = host.sh("cat /home/worker/.local/state/checkerd/log/quiet/stdout")
    assert "PATH=/usr/bin:/bin" in environment.splitlines() and "LC_CTYPE" not in environment
    metrics = host.sh("cat /var/lib/prometheus/node-exporter/checkerd-wrap-*.prom")
    assert 'checkerd_procedure_last_run_success{procedure="quiet",runner="wrap",user="worker"} 1' in metrics
    assert "belong to worker" in host.run("checker task logs quiet").stderr


def test_the_wrapper_for_a_user_with_no_home_and_python_variables_of_their_own(host):
    job = "runuser -u www-data -- env -i PATH=/usr/local/bin:/usr/bin HOME=/nonexistent PYTHONHOME=/opt/none checker-wrap --lock --name site"
    done = host.run(f"{job} sh -c 'echo $PYTHONHOME'")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert host.sh("cat /var/tmp/checkerd-33/log/site/stdout") == "/opt/none"
    assert "2 failures in a row" in [host.run(f"{job} false") for _ in range(2)][1].stdout


def test_a_users_own_notifiers_work_beside_the_systems_daemon(host):
    host.sh("useradd -m owner; runuser -u owner -- mkdir -p /home/owner/.config/checkerd /home/owner/bin")
    host.write("/home/owner/.config/checkerd/checkerd.yaml", "notifiers: {mine: {mail: me@example.com}}")
    host.write("/home/owner/bin/sendmail", "#!/bin/sh\ncat >>/home/owner/mailbox\n")
    host.sh("chmod 755 /home/owner/bin/sendmail")
    done = host.run("runuser -l owner -c 'PATH=~/bin:$PATH checker-wrap --notify mine false'")
    assert (done.stdout, done.stderr, host.statuses("false")) == ("", "", ["ERROR"])
    assert "To: me@example.com" in host.sh("cat /home/owner/mailbox")


def test_zabbix_item_goes_to_the_server_in_the_agents_config(host):
    host.write(
        "/run/trapper.py",
        r"""
        import socket, struct
        with socket.create_server(("127.0.0.1", 10077)) as server:
            open("/run/trapper.up", "w").close()
            with server.accept()[0] as sender:
                size = struct.unpack("<5xQ", sender.recv(13, socket.MSG_WAITALL))[0]
                open("/run/trapper.got", "wb").write(sender.recv(size, socket.MSG_WAITALL))
                answer = b'{"response": "success", "info": "processed: 1; failed: 0; total: 1; seconds spent: 0.1"}'
                sender.sendall(b"ZBXD\1" + struct.pack("<Q", len(answer)) + answer)
        """,
    )
    host.sh("mkdir -p /etc/zabbix; echo ServerActive=127.0.0.1:10077 >/etc/zabbix/zabbix_agentd.conf")
    host.sh("systemd-run --collect python3 /run/trapper.py")
    until(lambda: host.holds("test -e /run/trapper.up"))
    done = host.run("ZABBIX_ITEM=backup.ok HOSTNAME=web-1 checker-wrap true")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert json.loads(host.sh("cat /run/trapper.got"))["data"] == [{"host": "web-1", "key": "backup.ok", "value": "1"}]


@pytest.mark.skipif(not shutil.which("sudo"), reason="needs sudo")
def test_a_child_of_sudo_is_named_and_keeps_the_lock_after_both_wrapper_processes_are_killed(host):
    host.sh("useradd -m sudoer; echo 'sudoer ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/sudoer")
    host.write("/run/stubborn", "sleep 60 & echo $! >/run/stubborn.pid; wait")
    wrap = "runuser -u sudoer -- /usr/local/bin/checker-wrap --lock --name stubborn --kill-after 0"
    host.sh(f"{wrap} sh -c 'echo $PPID >~/child.pid; sudo sh /run/stubborn' >/run/stubborn.out 2>&1 </dev/null &")
    until(lambda: host.holds("test -s /run/stubborn.pid"))
    pid, child = host.sh("cat /run/stubborn.pid"), host.sh("cat /home/sudoer/child.pid")
    host.sh(f"kill -9 $(ps -o ppid= -p {child}) {child}")
    until(lambda: f"{pid} (sleep)" in host.sh("cat /run/stubborn.out"))
    assert host.run(f"{wrap} false").returncode == 0
    host.sh(f"kill {pid}")
    until(lambda: host.run(f"{wrap} false").returncode == 1)

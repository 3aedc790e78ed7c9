import getpass
import json
import pwd
from pathlib import Path

import pytest
import yaml

from tests.harness import until

ME = getpass.getuser()


def crontab(site, content, name="tab"):
    path = site.root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def attempt(site, *words, **options):
    site.env.pop("SUDO_USER", None)
    return site.checker("import", "crontab", "--out", "procedures", "--json", *words, **options)


def imported(site, *words, **options):
    done = attempt(site, *words, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def output_of(site, row):
    task = site.json("run", row["path"])
    assert task["task_status"] == "SUCCESS", task["run_error"]
    return Path(task["log_dir"], "stdout").read_text()


def config_of(site, row):
    return yaml.load((site.root / row["path"]).read_text(), yaml.BaseLoader)["config"]


def test_a_job_runs_as_under_cron_whatever_the_defaults(site):
    site.configure("""
        default-plugin: "false"
        vars: {name: shared, command: shared}
        defaults: {timeout: 1ms, start-delay: 1h-2h, user: no-such-user, workdir: /nowhere, env: {PATH: /nowhere, X: y}}
    """)
    text = r"""
@daily false | true; echo "$0 $PATH $LOGNAME $HOME $PWD [$A$name]"
A = two  words # kept
B='  {{ name }} {{{ $HOME "x": '
"C"=""
LOGNAME=other
HOME=/var
SHELL=/bin/bash
@daily printf '[\%s]' "$0" "$A" "$B" "${C-unset}" $LOGNAME $PWD '{{ name }}' "it's: #1" 'a\\b\c' привет
"""
    done = attempt(site, crontab(site, text), "--user", ME)
    assert "defaults.env also gives the jobs PATH, X" in done.stderr
    first, second = json.loads(done.stdout)
    home = pwd.getpwnam(ME).pw_dir
    assert output_of(site, first) == f"/bin/sh /usr/bin:/bin {ME} {home} {home} []\n"
    assert output_of(site, second) == (
        f'[/bin/bash][two  words # kept][  {{{{ name }}}} {{{{{{ $HOME "x": ][][{ME}][/var]'
        "[{{ name }}][it's: #1][a\\b\\c][привет]"
    )


def test_what_differs_from_cron_is_warned_of(site):
    site.configure("defaults: {timezone: Asia/Tokyo, run-on-node: db1, workdir: /srv}")
    done = attempt(site, crontab(site, "@reboot cd /\n"), "--user", "ann")
    assert [row["name"] for row in json.loads(done.stdout)] == ["ann-job"]
    for told in ("@reboot job again", "on Asia/Tokyo time", "run only on db1", "defaults.workdir is the folder"):
        assert told in done.stderr


def test_percent_starts_the_input(site):
    rows = imported(site, crontab(site, "@daily cat%Dear {{ x }},%%  100\\% a\\\\b\n@daily cat% a%\n"), "--user", ME)
    assert [output_of(site, row) for row in rows] == ["Dear {{ x }},\n\n  100% a\\\\b\n", " a\n"]


def test_the_user_column_says_who_runs_it(site, root_only):
    rows = imported(site, crontab(site, "@daily daemon id -un; pwd\n@daily nobody id -un; pwd\n", "cron.d/jobs"))
    assert [output_of(site, row) for row in rows] == [f"daemon\n{pwd.getpwnam('daemon').pw_dir}\n", "nobody\n/\n"]


def test_a_job_runs_without_its_home_and_a_file_with_an_unknown_user_stays_dormant(site):
    crontab(site, f"HOME=/nonexistent\n@daily {ME} echo $HOME $PWD\n", "cron.d/homeless")
    crontab(site, f"@daily {ME} true\n@daily no-such-user true\n", "cron.d/ghost")
    done = attempt(site, "cron.d")
    assert [output_of(site, row) for row in json.loads(done.stdout)] == ["/nonexistent /\n"]
    assert "cron.d/ghost is left out: there is no user 'no-such-user'" in done.stderr and "start in /" in done.stderr


def test_only_output_is_mailed_and_runs_may_overlap(site):
    site.tool("sendmail", 'for to; do :; done; cat >"$SITE/mail.$to"; echo "mail $to" >>"$SITE/marks"')
    site.configure("defaults: {lock: shared, notify: {mail: default, on: [success, failure]}}")
    text = f"""
@yearly false
@yearly echo for the owner
MAILTO=""
@yearly echo for nobody
@yearly SITE={site.root} {site.root}/bin/gate slow
MAILTO=ops@example.com
MAILFROM=cron@example.com
@yearly echo for ops >&2; false
"""
    silent, owner, nobody, slow, ops = (row["name"] for row in imported(site, crontab(site, text), "--user", ME))
    site.start()
    site.execute(slow)
    site.execute(slow)
    until(lambda: site.marks.count("slow") == 2)
    site.checker("task", "wait", *map(site.execute, (silent, nobody)))
    site.checker("task", "wait", *map(site.execute, (owner, ops)))
    until(lambda: {f"mail {ME}", "mail ops@example.com"} <= set(site.marks))
    assert len(site.marks) == 4
    assert "for the owner" in (site.root / f"mail.{ME}").read_text()
    assert "From: cron@example.com" in (site.root / "mail.ops@example.com").read_text()


def test_schedules_names_and_descriptions_from_an_untidy_file(site):
    lines = [
        "\ufeff# m h dom mon dow command".encode(),
        "# Ночной дамп: {{ all }}".encode(),
        b"30 2\t1,15 * FRI  cd /srv && nice -n 5 /opt/dump.sh >/dev/null 2>&1",
        b"# Old",
        b"#0 1 * * * /opt/old",
        b"0 0 31 2 * /opt/dump.sh",
        b"CRON_TZ=Asia/Tokyo",
        b"# caf\xe9",
        b"5-55/10 * * jan-mar 7 [ -x /opt/poll ] && /usr/bin/python3 /opt/poll.py",
    ]
    done = attempt(site, crontab(site, b"\r\n".join(lines)), "--user", "ann")
    found = {row["name"]: config_of(site, row) for row in json.loads(done.stdout)}
    assert {name: (each["schedule"], each.get("timezone"), each["description"]) for name, each in found.items()} == {
        "ann-dump": ("30 2 1,15 * FRI", None, "Ночной дамп: {{ all }}"),
        "ann-dump-2": ([], None, f"Imported from {site.root}/tab"),
        "ann-poll": ("5-55/10 * * jan-mar 7", "Asia/Tokyo", "caf\ufffd"),
    }
    for told in ("CRLF", "no final newline", "tab:6: this date never comes", "no user 'ann'", "cron still runs"):
        assert told in done.stderr
    assert {path.stat().st_mode & 0o777 for path in site.procedures.iterdir()} == {0o600}


def test_formats_are_told_apart_and_leftovers_left_out(site):
    for name in ("cron.d/site", "cron.d/site.conf", "cron.d/site.dpkg-old", "crontabs~/site.dpkg-old"):
        crontab(site, "@daily daemon report now\n", name)
    spooled = crontab(site, "@daily root one\n", "spool/cron/crontabs/ann")
    system, own = crontab(site, "@daily root two\n@daily daemon three\n", "a"), crontab(site, "@daily echo four\n", "b")
    with open(site.root / own) as stdin:
        rows = imported(
            site, "cron.d", "cron.d/site", "cron.d/site.conf", "crontabs~", spooled, system, "-", stdin=stdin
        )
    assert [(row["name"], row["user"]) for row in rows] == [
        ("site-report", "daemon"),
        ("ann-root", "ann"),
        ("a-two", "root"),
        ("a-three", "daemon"),
        (f"{ME}-echo", ME),
    ]


def test_whom_a_job_runs_as_is_never_guessed(site):
    unclear, mixed = crontab(site, "@daily web report\n", "a"), crontab(site, "@daily root x\n@daily /bin/x\n", "b")
    site.env["SUDO_USER"] = "ann"
    done = site.checker("import", "crontab", unclear, mixed, crontab(site, "@daily /bin/x\n", "c"))
    assert done.returncode == 2
    for told in ("a: cannot tell", "b: line 1 seems to name a user and line 2", "c: this could be the crontab of"):
        assert told in done.stderr
    assert "there is no user 'web'" in attempt(site, unclear, "--system").stderr


def test_bad_lines_are_all_shown_and_nothing_is_written(site):
    bad = {
        b"61 * * * * root x": "keep within 0-59",
        b"0 0 32 * * root x": "keep within 0-59",
        b"5/10 * * * * root x": "'5/10' is not a time field",
        b"0 0 * * fri-sun root x": "end it in 7",
        b"@dayly root x": "did you mean '@daily'",
        b"@daily /bin/x now": "add the user",
        b"0 0 * * * 0 x": "add the user",
        b"export A=1": "not a job or a variable",
        b'A="x" # why': "move any comment",
        b"SHELL=bash": "full path",
        b"CRON_TZ=Mars/Base": "unknown timezone",
        b"MAILTO=|x": "not a mail address",
        b"@daily root rm caf\xe9": "not UTF-8",
    }
    script = crontab(site, "#!/bin/sh\n", "cron.daily/script")
    done = attempt(site, crontab(site, b"\n".join([*bad, b"@daily root true\n"])), "absent", script, "--system")
    assert done.returncode == 2
    for number, told in enumerate(bad.values(), 1):
        assert any(line.startswith(f"tab:{number}:1: ") and told in line for line in done.stderr.splitlines()), told
    assert "absent: cannot read it" in done.stderr and "cron.daily holds scripts" in done.stderr
    assert not list(site.procedures.iterdir())


def test_a_second_import_adds_only_new_jobs(site):
    imported(site, crontab(site, "@daily /bin/sync a\n@daily /bin/sync b\n"), "--user", "ann")
    renamed = (site.procedures / "ann-sync-2.yaml").rename(site.procedures / "mine.yml")
    renamed.write_text(edited := renamed.read_text().replace("lock: false", "lock: true"))
    rows = imported(
        site, crontab(site, "@daily /bin/sync c\n@daily /bin/sync b\n@daily /bin/sync a\n"), "--user", "ann"
    )
    assert [(row["name"], row["written"]) for row in rows] == [
        ("ann-sync-2", True),
        ("mine", False),
        ("ann-sync", False),
    ]
    assert renamed.read_text() == edited


@pytest.mark.parametrize("obstacle", ["an older version", "a folder", "a dangling link"])
def test_nothing_is_overwritten_or_left_to_run_twice(site, obstacle):
    path = site.procedures / "ann-sync.yaml"
    if obstacle == "an older version":
        imported(site, crontab(site, "@daily /bin/sync\n"), "--user", "ann")
    elif obstacle == "a folder":
        path.mkdir()
    else:
        path.symlink_to("elsewhere")
    done = attempt(site, crontab(site, "@daily /bin/new\n@hourly /bin/sync\n"), "--user", "ann")
    assert done.returncode == 2
    assert "tab:2:1: procedures/ann-sync.yaml exists" in done.stderr
    assert list(site.procedures.iterdir()) == [path]

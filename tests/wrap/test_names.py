import os
import subprocess

import pytest

from tests.harness import REPOSITORY, until


def script(site, path, body="true"):
    (path := site.root / path).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)
    return path


def shell(site, line):
    env = site.env | {"PATH": f"{REPOSITORY}/wrapper:{site.env['PATH']}"}
    return subprocess.Popen(["sh", "-c", line], env=env, cwd=site.root, stdout=subprocess.DEVNULL)


def runs(site):
    """Returns how many runs of each name there have been, by status."""
    return {(key[1], key[3]): count for key, count in site.metrics().items() if key[0] == "runs_total" and count}


@pytest.mark.parametrize(
    "line",
    [
        "checker-wrap --lock $SITE/{}/backup",
        "cd {} && checker-wrap --lock ./backup --full",
        "cd {} && checker-wrap --lock nice bash backup",
        "cd {} && ln -sf /bin/bash . && checker-wrap --lock ./bash backup",
        "cd {} && checker-wrap --lock sh -c './backup 2>&1'",
        "PATH=$SITE/{}:$PATH checker-wrap --lock backup --full",
        "SET_EXECUTION_LOCK=yes {}/template/backup",
    ],
)
def test_two_scripts_of_one_name_share_no_lock_logs_or_metrics(site, line):
    for folder, body in {"shop": "gate g", "crm": "mark crm"}.items():
        script(site, f"{folder}/backup", body)
        script(site, f"{folder}/template/backup", f"main() {{ $SITE/bin/{body}; }}; source checker-wrap.sh")
    shop = shell(site, line.format("shop"))
    site.reach_gate("g")
    assert [shell(site, line.format(folder)).wait() for folder in ("crm", "shop", "crm")] == [0, 0, 0]
    site.open_gate("g", status=1)
    assert (shop.wait(), site.marks) == (1, ["g", "crm", "crm"])
    first, second = sorted(os.listdir(site.root / "log"))
    assert runs(site) == {(first, "error"): 1, (first, "skipped"): 1, (second, "success"): 2}


def test_namesakes_that_start_at_once_each_keep_one_name(site):
    paths = [script(site, f"{folder}/backup", f"echo {folder}") for folder in "abc"]
    started = [shell(site, f"checker-wrap {path}") for path in paths * 2]
    assert [each.wait() for each in started] == [0] * 6
    logs = {job.name: [log.read_text() for log in job.glob("2*/stdout")] for job in site.root.glob("log/*")}
    assert sorted(logs.values()) == [["a\n"] * 2, ["b\n"] * 2, ["c\n"] * 2] and "backup" in logs


def test_a_script_with_no_namesake_keeps_its_name_and_totals_however_it_is_reached(site):
    for release in (41, 42, 43):
        script(site, f"app/releases/{release}/backup")
    for colour in ("blue", "green"):
        script(site, f"{colour}/backup")
    lines = [
        "checker-wrap --name backup true",  # totals, with nothing known of a script
        "checker-wrap $SITE/app/releases/41/backup",
        "cd app/releases/42; checker-wrap ./backup",
        "ln -s releases/43 app/current; checker-wrap app/current/backup",
        "PATH=$SITE/app/current:$PATH checker-wrap backup",
        "checker-wrap app/current/../43/backup",
        "mv app moved; checker-wrap moved/current/backup",
        "rm -r moved; checker-wrap blue/backup",
        "ln -s blue live; cd live; checker-wrap ./backup",
        "ln -sfn green live; cd live; checker-wrap ./backup",
    ]
    assert [shell(site, line).wait() for line in lines] == [0] * len(lines)
    assert runs(site) == {("backup", "success"): len(lines)}


@pytest.mark.parametrize(
    "line",
    [
        "env -C app/current checker-wrap bin/backup",  # as with systemd's WorkingDirectory, or sudo
        "checker-wrap app/current/bin/../bin/backup",
        "checker-wrap $(readlink -f app/current/bin/backup)",
    ],
)
def test_a_deploy_keeps_the_name_though_the_link_is_resolved_before_the_wrapper_sees_it(site, line):
    for version in ("v1", "v2"):
        script(site, f"app/versions/{version}/bin/backup")
        assert shell(site, f"ln -sfn versions/{version} app/current; {line}").wait() == 0
    assert runs(site) == {("backup", "success"): 2}


def test_the_name_is_settled_before_a_start_delay_in_which_a_deploy_may_come(site):
    waiting = shell(site, f"exec checker-wrap --start-delay 600-600 {script(site, 'app/backup')}")
    until(lambda: list(site.root.glob("state/wrap/scripts*.json")))
    waiting.terminate()
    waiting.wait()


def test_namesakes_keep_their_names_when_both_move_or_one_goes(site):
    site.wrap(script(site, "old/shop/backup", "false"))
    site.wrap(script(site, "old/crm/backup"))
    (site.root / "old").rename(site.root / "new")
    site.wrap("new/crm/backup")
    site.wrap("new/shop/backup")
    (site.root / "new/shop/backup").unlink()
    site.wrap("new/crm/backup")
    assert site.wrap("new/shop/backup").returncode == 127
    _, crm = sorted(os.listdir(site.root / "log"))
    assert runs(site) == {("backup", "error"): 3, (crm, "success"): 3}


def test_a_path_that_does_not_exist_is_no_failure_of_its_namesake(site):
    site.wrap(script(site, "shop/backup"))
    assert site.wrap("mistyped/backup").returncode == 127
    assert ("backup", "error") not in runs(site)


def test_a_file_that_the_job_makes_and_the_working_folder_do_not_change_its_name(site):
    for folder in (".", ".", "bin", "bin"):
        shell(site, f"cd {folder}; checker-wrap touch made; checker-wrap {site.root}/bin/mark word").wait()
    assert list(runs(site).values()) == [4, 4]


def test_a_name_that_was_given_is_shared(site):
    for folder in "ab":
        site.wrap("--name", "backup", script(site, f"{folder}/backup"))
    assert runs(site) == {("backup", "success"): 2}

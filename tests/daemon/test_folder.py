import os
import shutil
import signal
import subprocess

import pytest

from tests.harness import until


def version(word):
    return f"steps: {{s: {{action: {{apicall: mark {word}}}}}}}\nconfig: {{description: {word}}}\n"


def await_versions(site, **wanted):
    until(lambda: {name: row["description"] for name, row in site.listed().items()} == wanted)


def test_files_are_noticed_as_they_come_change_and_go(site):
    site.start()
    site.write("job", version("one"))
    await_versions(site, job="one")
    (site.procedures / ".tmp").write_text(version("two"))
    (site.procedures / ".tmp").rename(site.procedures / "job.yaml")
    await_versions(site, job="two")
    (site.procedures / "job.yaml").rename(site.procedures / "other.yml")
    await_versions(site, other="two")
    (site.procedures / "other.yml").unlink()
    await_versions(site)


def test_a_file_saved_a_moment_ago_runs_as_saved(site):
    site.start()
    for word in ("one", "two"):
        site.write("job", version(word))
        site.wait(site.execute("job"))
    assert site.marks == ["one", "two"]


def test_leftovers_are_ignored(site):
    for name in (".hidden.yaml", "a.yaml~", "a.yaml.swp", "a.yaml.dpkg-old", "#a.yaml#", "a.test.yaml", "a.TEST.yml"):
        (site.procedures / name).write_text("not: [a procedure")
    (site.procedures / "dangling.yaml").symlink_to("nowhere")
    (site.procedures / "loop.yaml").symlink_to("loop.yaml")
    (site.procedures / "folder.yaml").mkdir()
    (site.procedures / "README").touch()
    os.mkfifo(site.procedures / "pipe.yaml")
    (site.procedures / "device.yaml").symlink_to("/dev/zero")
    site.write("job", version("one"))
    site.start()
    assert list(site.listed()) == ["job"]


def test_a_links_target_is_followed(site):
    (site.procedures / "job.yaml").symlink_to(site.root / "target")
    site.start()
    for word in ("one", "two"):
        (site.root / "target").write_text(version(word))
        await_versions(site, job=word)


def test_a_config_map_swap(site):
    def publish(word):
        (site.procedures / f"..{word}").mkdir()
        (site.procedures / f"..{word}/job.yaml").write_text(version(word))
        (site.procedures / "..data_tmp").symlink_to(f"..{word}")
        (site.procedures / "..data_tmp").rename(site.procedures / "..data")

    publish("one")
    (site.procedures / "job.yaml").symlink_to("..data/job.yaml")
    site.start()
    publish("two")
    await_versions(site, job="two")


@pytest.mark.parametrize("way", ["rename", "link", "remove and copy"])
def test_the_whole_folder_is_swapped(site, way):
    site.write("old", version("one"))
    if way == "link":
        site.procedures.rename(site.root / "first")
        site.procedures.symlink_to("first")
    site.start()
    release = site.root / "release"
    release.mkdir()
    (release / "new.yaml").write_text(version("two"))
    if way == "link":
        (site.root / "next").symlink_to("release")
        (site.root / "next").rename(site.procedures)
    elif way == "rename":
        site.procedures.rename(site.root / "previous")
        release.rename(site.procedures)
    else:
        shutil.rmtree(site.procedures)
        shutil.copytree(release, site.procedures)
    await_versions(site, new="two")
    site.write("later", version("three"))
    await_versions(site, new="two", later="three")


def test_a_missing_folder_is_a_fault_and_changes_nothing(site):
    site.write("job", version("one"))
    site.start()
    site.procedures.rename(site.root / "away")
    until(lambda: site.json("status")["faults"])
    site.restart()
    assert site.json("status")["faults"]
    assert site.wait(site.execute("job"))["task_status"] == "SUCCESS"
    (site.root / "away").rename(site.procedures)
    until(lambda: not site.json("status")["faults"])


def test_the_first_half_of_a_file_never_runs_even_though_it_loads(site):
    path = site.write("job", version("old"))
    site.start()
    with path.open("w") as file:
        file.write("steps:\n  stop: {action: {apicall: mark stop}}\n")
        file.flush()
        site.checker("reload")
        site.wait(site.execute("job"))
        site.restart(signal.SIGTERM)
        site.wait(site.execute("job"))
        file.write("  start: {action: {apicall: mark start}}\n")
    site.wait(site.execute("job"))
    assert site.marks == ["old", "old", "stop", "start"]


def test_a_broken_file_is_reported_and_its_last_good_version_outlasts_a_restart(site):
    site.write("job", version("good"))
    site.write("other", version("other"))
    site.start()
    site.write("job", "steps: {s: {acton: {}}}")
    for _ in range(2):
        assert "job.yaml:1:13: unknown key 'acton'" in until(lambda: site.listed()["job"]["error"])
        until(lambda: site.metrics().get(("valid", "job")) == 0)
        done = site.checker("procedure", "execute", "job", "--wait")
        assert done.returncode == 0 and "last good version" in done.stderr
        site.restart()
    assert site.marks == ["good", "good"]
    assert "acton" in site.daemon_log and "acton" in site.checker("procedure", "list").stdout
    assert [row["name"] for row in site.json("procedure", "list", "--failed")] == ["job"]
    site.write("job", version("mended"))
    until(lambda: site.metrics().get(("valid", "job")) == 1)


def test_a_file_that_never_loaded_is_refused(site):
    site.write("job", "steps: []")
    site.start()
    done = site.checker("procedure", "execute", "job")
    assert done.returncode == 2 and "job.yaml:1:8" in done.stderr


def test_two_files_of_one_name_are_an_error(site):
    site.write("job", version("one"))
    site.start()
    (site.procedures / "job.yml").write_text(version("two"))
    assert "same name" in until(lambda: site.listed()["job"]["error"])
    (site.procedures / "job.yaml").unlink()
    await_versions(site, job="two")


def test_a_world_writable_procedure_is_refused_until_mended(site):
    path = site.write("job", version("one"))
    path.chmod(0o666)
    site.start()
    assert "chmod o-w" in site.checker("procedure", "execute", "job").stderr
    path.chmod(0o644)
    await_versions(site, job="one")


def test_changes_lost_to_an_overflow_of_events_are_found(site):
    site.write("gone", version("one"))
    site.start()
    site.daemon.send_signal(signal.SIGSTOP)
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for number in range(min(int(limit.read()), 100_000)):
            (site.procedures / f".noise{number % 2}").touch()
    site.write("new", version("two"))
    (site.procedures / "gone.yaml").unlink()
    site.daemon.send_signal(signal.SIGCONT)
    await_versions(site, new="two")


@pytest.mark.parametrize("limit", ["instances", "watches"])
def test_at_a_limit_of_inotify_the_folder_is_polled_until_that_lifts(site, limit):
    if subprocess.run(["unshare", "-Ur", "true"]).returncode:
        pytest.skip("needs a user namespace, which has limits of its own")
    setting = f"/proc/sys/user/max_inotify_{limit}"
    site.start("unshare", "-Ur", "sh", "-c", f'echo 0 >{setting} && exec "$0"')
    site.write("job", version("one"))
    await_versions(site, job="one")
    assert site.daemon_log.count(f"fs.inotify.max_user_{limit}") == 1
    lift = ["nsenter", "-U", "--preserve-credentials", "-t", str(site.daemon.pid), "sh", "-c", f"echo 9 >{setting}"]
    subprocess.run(lift, check=True)
    until(lambda: "inotify works again" in site.daemon_log)
    site.write("job", version("two"))
    await_versions(site, job="two")

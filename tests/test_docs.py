"""Every example in the manual is loaded or run, and every link leads somewhere."""

import re
import shlex
import shutil
import subprocess

import pytest
import trustme

from tests.harness import REPOSITORY

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
TUTORIAL = REPOSITORY / "docs/tutorial.md"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def examples(*languages):
    return {
        f"{page.name} {number}": text
        for page in PAGES
        for number, (language, text) in enumerate(BLOCK.findall(page.read_text()), start=1)
        if language in languages and page != TUTORIAL
    }


def each_example(*languages):
    return pytest.mark.parametrize("text", examples(*languages).values(), ids=examples(*languages))


def test_no_example_is_of_an_untested_kind():
    kinds = {language for page in PAGES for language, _ in BLOCK.findall(page.read_text())}
    assert kinds == {"yaml", "sh", "console", "bash", "crontab", "nginx"}


def test_the_tutorial_works_word_for_word(site):
    text, script = TUTORIAL.read_text(), ""
    for block in BLOCK.finditer(text):
        if block[1] == "yaml":
            name = re.findall(r"Save this as `(.*?)`", text[: block.start()])[-1]
            script += f"printf %s {shlex.quote(block[2])} >{name}\n"
        else:
            script += block[2]
    folder = site.root / "scratch"
    folder.mkdir()
    done = subprocess.run(
        ["bash", "-e", "-c", script], cwd=folder, env=site.env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert (
        "ERROR at step store" in done.stdout
        and "1 passed" in done.stdout
        and (folder / "shelf/archive.tar.gz").exists()
    )


@each_example("yaml")
def test_a_yaml_example_loads(site, text):
    (site.procedures / "telegram.url").write_text("json://localhost")
    if text.startswith("tests:"):
        texts = list(examples("yaml").values())
        site.write("example", texts[texts.index(text) - 1])
        done = site.checker("test", site.write("example.test", text))
    else:
        done = site.checker("lint", site.write("example", text))
    assert (done.returncode, done.stderr) == (0, "")


@each_example("sh", "console")
def test_a_shell_example_parses_and_so_does_each_use_of_checker(site, text):
    """Most would change the host, or need a procedure of the reader's."""
    text = "\n".join(re.findall(r"(?m)^\$ (.*)", text)) or text
    assert subprocess.run(["bash", "-n"], input=text, text=True).returncode == 0
    for words in re.findall(r"(?m)(?:^|sudo |\| )checker ((?:'[^']*'|[^'\n#|;>])+)", text):
        done = site.checker(*shlex.split(words), "--help")
        assert (done.returncode, done.stderr) == (0, "")


@each_example("bash")
def test_a_job_s_script_runs(site, text):
    site.env["PATH"] += f":{REPOSITORY}/wrapper"
    (site.root / "job").write_text(text)
    assert subprocess.run(["bash", "job"], cwd=site.root, env=site.env).returncode == 0
    assert (site.root / "log/job/stdout").read_text()


@each_example("crontab")
def test_a_crontab_line_runs(site, text):
    program, *options, _ = shlex.split(text)[5:]
    site.tool("sendmail", "cat >/dev/null")
    assert (program, site.wrap(*options, "mark", "ran").returncode, site.marks) == ("checker-wrap", 0, ["ran"])


@each_example("nginx")
def test_a_proxy_s_config_loads(tmp_path, text):
    if not (nginx := shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("needs nginx")
    trustme.CA().issue_cert("jobs.example.com").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    text = re.sub(r"/etc/ssl/\S+;", f"{tmp_path}/pem;", text).replace("listen 443", f"listen unix:{tmp_path}/https")
    folders = "".join(f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "conf").write_text(f"pid {tmp_path}/pid; events {{}} http {{ access_log off; {folders} {text} }}")
    done = subprocess.run([nginx, "-t", "-e", "stderr", "-c", tmp_path / "conf"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(\S+?)\)", page.read_text())):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else ()
            anchors = [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {path}#{anchor}"

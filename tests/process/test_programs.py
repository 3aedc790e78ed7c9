from pathlib import Path

import pytest


@pytest.mark.parametrize("keys", ["apicall: dos", "apicall: ./dos, workdir: BIN", "apicall: dos, env: {PATH: BIN}"])
def test_a_script_with_windows_line_endings_is_called_that(site, where, keys):
    (site.root / "bin/dos").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (site.root / "bin/dos").chmod(0o755)
    error = site.run(f"steps: {{s: {{action: {{{where} {keys.replace('BIN', str(site.root / 'bin'))}}}}}}}")[
        "run_error"
    ]
    assert "dos has a Windows line ending" in error and "not found on PATH" not in error


def test_a_missing_interpreter_is_told_from_a_missing_program(site):
    (site.root / "bin/odd").write_text("#!/no/such/perl -w\n")
    (site.root / "bin/odd").chmod(0o755)
    assert site.run("steps: {s: {action: {apicall: odd}}}")["run_error"].endswith("was not found: /no/such/perl -w")
    assert "not found on PATH" in site.run("steps: {s: {action: {apicall: absent}}}")["run_error"]


def test_a_closed_folder_on_path_does_not_hide_windows_line_endings(site, root_only):
    (site.root / "closed").mkdir(0)
    (site.root / "bin/dos").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (site.root / "bin/dos").chmod(0o755)
    site.env["PATH"] += f":{site.root}/closed"
    site.write("job", "steps: {s: {action: {apicall: dos}}}")
    site.start("setpriv", "--bounding-set", "-dac_override,-dac_read_search")
    assert "dos has a Windows line ending" in site.wait(site.execute("job"))["run_error"]


def test_a_program_whose_loader_is_missing_is_called_that(site):
    (site.root / "bin/foreign").write_bytes(Path("/bin/true").read_bytes().replace(b"/ld-", b"/no-", 1))
    (site.root / "bin/foreign").chmod(0o755)
    assert "may be built for another system" in site.run("steps: {s: {action: {apicall: foreign}}}")["run_error"]

import os


def test_bytes_that_are_not_utf8_reach_a_command(site, where):
    site.env["RAW"] = os.fsdecode(b"caf\xe9")
    (site.root / site.env["RAW"]).mkdir()
    site.tool("show", '{ echo "$1 $GIVEN ${PWD##*/}"; cat; } >"$SITE/seen"')
    site.run(f"""
        vars: {{raw: {{type: string}}}}
        steps:
          read: {{action: {{shell: 'printf %s "$RAW"', parse: {{var: raw}}}}}}
          use:
            action: {{{where} apicall: "show {{{{ raw }}}}", env: {{GIVEN: "{{{{ raw }}}}"}}, stdin: "{{{{ raw }}}}",
                     workdir: "{site.root}/{{{{ raw }}}}"}}
    """)
    assert (site.root / "seen").read_bytes() == b"caf\xe9 caf\xe9 caf\xe9\ncaf\xe9"


def test_a_nul_byte_in_an_argument_starts_nothing(site, where):
    record = site.run(f"""
        vars: {{raw: {{type: string}}}}
        steps:
          read: {{action: {{shell: 'printf "a\\0b"', parse: {{var: raw}}}}}}
          use: {{action: {{{where} apicall: "mark {{{{ raw }}}}"}}}}
    """)
    assert "holds a NUL byte" in record["run_error"] and site.marks == []

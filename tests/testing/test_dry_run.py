import json


def test_a_dry_run_fills_in_what_is_known_and_runs_nothing(site):
    site.configure("plugins: {cluster: [sdc-cli, cluster]}")
    path = site.write(
        "p",
        """
        vars: {nodes: {type: array, visibility: public}, token: {default: hush, secret: true}, guests: [], first: {}}
        steps:
          pick: {action: {const: "{{ nodes[0] }}", parse: {var: first}}}
          list:
            approve: "Drain {{ first }}?"
            conditions: {http: "https://{{ first }}/up?t={{ token }}", expect: {filter: load, op: "<", value: 3}}
            action: {apicall: "cluster guests {{*nodes}}", parse: {var: guests}}
          move: {action: {shell: 'mark "$guests"', ssh: "{{*guests}}"}}
          ask: {action: {http: "{{ guests[0] }}/x"}}
        finally: {rest: {action: {sleep: 90}}}
    """,
    )
    done = site.checker("run", path, "--dry-run", "--var", 'nodes=["a", "b c"]')
    assert done.stdout.splitlines()[:-1] == [
        "[step] pick",
        '  action     const "a"',
        "[step] list",
        "  approve    Drain a?",
        "  condition  GET https://a/up?t={{ token }}",
        "             must give: load < 3",
        "  action     sdc-cli cluster guests a",
        "             sdc-cli cluster guests 'b c'",
        "[step] move",
        '  action     mark "$guests"',
        "               ssh: {{*guests}}",
        '               env: {"guests":"{{ guests }}"}',
        "[step] ask",
        "  action     GET {{ guests[0] }}/x",
        "[finally] rest",
        "  action     sleep 1m30s",
    ]
    assert (done.returncode, site.marks, (site.root / "log").exists()) == (0, [], False)


def test_a_dry_run_reports_a_template_that_would_fail(site):
    path = site.write("p", "vars: {v: {type: string}}\nsteps: {s: {action: {apicall: 'mark {{ v }}'}}}")
    done = site.checker("run", path, "--dry-run")
    assert done.returncode == 1 and "would fail: TemplateError: variable 'v' has no value yet" in done.stdout


def test_a_dry_run_shows_no_piece_of_a_secret(site):
    text = """
        vars: {line: {secret: true, default: "me:hush"}, piece: "", key: {secret: true}}
        steps:
          copy: {action: {const: "{{ split(line, ':')[1] }}", parse: {var: piece}}}
          use:
            approve: "{{ piece }}"
            action: {shell: 'login "$piece"', env: {ALL: "{{ [@.piece, *] }}"}, stdin: "{{ split(line, ':')[1] }}", log: "{{ piece }}"}
          skip: {when: {const: "{{ piece }}", expect: {value: other}}, action: {apicall: reboot}}
          set: {when: {apicall: probe}, action: {const: hush-too, parse: {var: key}}}
          miss: {assert: {const: 1, expect: {value: "{{ piece }}"}}}
          fail: {action: {apicall: "login {{ abs(piece) }}"}}
    """
    done = site.checker("run", site.write("p", text), "--dry-run")
    assert "hush" not in done.stdout + done.stderr and "reboot" not in done.stdout
    assert (done.returncode, done.stdout.count("would fail")) == (1, 2)


def test_a_dry_run_judges_what_is_known_and_no_more(site):
    site.write("kid", "vars: {n: {type: number, visibility: public}}\nsteps: {s: {action: {const: 1}}}")
    text = """
        vars: {target: staging, hosts: [a, b], found: []}
        steps:
          pick: {when: {const: true}, action: {const: prod, parse: {var: target}, log: {before: "{{ target }}", after: "{{ target }}"}}}
          skip: {when: {const: "{{ target }}", expect: {value: staging}}, action: {const: lost, parse: {var: target}}}
          find: {action: {apicall: "find {{*hosts}}", parse: [{var: found}, {var: hosts}], log: "{{*@deps}}"}}
          unsure:
            assert: {const: "{{ found }}"}
            action: {apicall: ["checker procedure execute kid --var n={{ found }}", "checker procedure execute kid --vars {{ found }}"]}
          wipe: {action: {apicall: "wipe {{ target }}", log: "{{ abs(target) }}"}}
          check: {assert: {const: 1, expect: {value: 2}}, action: {apicall: reboot}}
          typo: {action: {apicall: "checker procedure execute kid --var m={{ found }}"}}
        finally: {tidy: {action: {apicall: "tidy {{ target }}"}}}
        error-handlers: {undo: {apicall: "restore {{ target }}"}}
        config: {lock: "{{ abs(target) }}", instance: "{{ target }}"}
    """
    done = site.checker("run", site.write("p", text), "--dry-run", "--json")
    commands = [(part["name"], command) for part in json.loads(done.stdout) for command in part["commands"]]
    failing = [f"{name} {command['role']}" for name, command in commands if "error" in command]
    assert (done.returncode, failing) == (1, ["p lock", "wipe log", "check assert", "typo action"])
    assert [name for name, command in commands if "skipped" in command] == ["skip"]
    shown = [call["command"] for _, command in commands for call in command.get("calls", ())]
    assert shown[:5] == ["staging", "const true", "staging", 'const "prod"', "prod"] and "reboot" not in shown
    assert {"wipe prod", "tidy '{{ target }}'", "restore '{{ target }}'"} <= set(shown)


def test_a_dry_run_refuses_a_call_of_checker_only_for_what_is_known(site):
    site.write("kid", "vars: {key: {secret: true, visibility: public}}\nsteps: {s: {action: {const: 1}}}")
    text = """
        vars: {found: ""}
        steps:
          find: {action: {apicall: find, parse: {var: found}}}
          name: {action: {apicall: "checker procedure execute {{ found }}"}}
          key: {action: {apicall: "checker procedure execute kid --var {{ found }}=1"}}
          holds: {assert: {const: true}}
          option: {action: {apicall: "checker procedure execute kid --wiat {{ found }}"}}
          secret: {action: {apicall: checker procedure schedule kid --cron @daily --var key=1}}
    """
    parts = json.loads(site.checker("run", site.write("p", text), "--dry-run", "--json").stdout)
    assert [part["name"] for part in parts if "error" in part["commands"][0]] == ["option", "secret"]

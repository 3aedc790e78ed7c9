"""In each file, a line that ends in `#! TEXT` must get a warning with that text, and no other line any."""

import re
import textwrap

import pytest

CONFIG = """
    vars: {shared-token: {from-env: TOKEN, secret: true}}
    plugins: {inside: [docker, exec, db, sh, -c]}
    notifiers: {ops: {mail: ops@example.com, subject: "{{ @run.vars.team }}"}}
"""
WAIT = "{apicall: probe, expect: {value: up}}"
FILES = {
    "retries": f"""
        steps:
          inherits:
            attempts: {{max: 30}}
            conditions: {WAIT}
            action: {{apicall: reboot, attempts: {{interval: 5}}}}  #! up to 30 times
          own: {{attempts: {{max: 30}}, conditions: {WAIT}, action: {{apicall: reboot, attempts: {{max: 1}}}}}}
          no-wait: {{attempts: {{max: 3}}, action: {{apicall: fetch}}}}
          pace: {{attempts: {{interval: 9}}, conditions: {WAIT}, action: {{apicall: reboot}}}}
          harmless: {{attempts: {{max: 30}}, conditions: {WAIT}, action: {{const: 1}}}}
          for-the-action: {{attempts: {{max: 3}}, conditions: {{apicall: probe, attempts: {{max: 9}}}}, action: {{apicall: fetch}}}}
        """,
    "wait": f"""
        steps:
          counted: {{conditions: {WAIT}, attempts: {{max: 5}}}}
          streak: {{conditions: {WAIT}, attempts: {{min: 5}}}}
          once: {{when: {WAIT}, conditions: {{apicall: probe}}}}
          endless:
            Conditions:
              - {{apicall: probe}}
              - {WAIT}  #! set 'timeout'
        config: {{schedule: '@daily'}}
        """,
    "idle": """
        steps:
          s:
            when: {const: false}
            conditions:
              - {const: false}  #! always holds
              - {const: 1, log: waiting}
              - {const: 1, expect: {value: 1}}
        """,
    "approval": "steps: {s: {approve: go on}}  #! approval\nconfig: {schedule: '@daily'}",
    "repeat": "steps: {s: {action: {apicall: work}, on_error: {handler: _repeat}}}  #! repeats\nconfig: {schedule: '@daily'}",
    "limited": "steps: {s: {action: {const: 1}}}\nfinally: {f: {approve: tidy}}\nconfig: {schedule: '@daily'}",
    "secrets": r"""
        vars: {token: {from-file: token}}
        steps:
          argument:
            action:
              apicall:
                - login --user me
                - login --token={{ trim(token) }}  #! 'token' is on a command line
                - login {{ shared-token }}  #! 'shared-token'
                - checker procedure execute child --var token={{ token }}
          hidden: {action: {apicall: login, env: {TOKEN: "{{ token }}"}, stdin: "{{ token }}"}}
          header: {action: {http: {url: "http://localhost/", headers: {Authorization: "{{ token }}"}}}}
          renamed:
            assert: {shell: 'mysql -p"$PW"', env: {PW: "{{ token }}"}}  #! 'token', as $PW
            conditions: {shell: 'login "$USER" <<<"$PW"', env: {PW: "{{ token }}", USER: me}}
            action: {apicall: sh -c 'mysql -p"$PW"', env: {PW: "{{ token }}"}}  #! 'token', as $PW
          script:
            action:
              shell:
                - 'A=1 curl -H "Authorization: ${token}" localhost'  #! 'token'
                - echo "$(login "$token")"  #! 'token'
                - 'curl -H "Authorization: $(printf %s "$token" | base64)" localhost'  #! 'token'
                - login `echo $token`  #! 'token'
                - key=$(echo "$token"); login "$(PASSWORD="$token" fetch)"
                - printf %s "$token" | login; PASSWORD="$token" login; login <<<"$token"
                - if [[ -n $token && $token != x ]]; then login --key <(echo "$token") '$token'; fi
                - "login <<END\npassword $token\nEND\n# login $token"
        """,
    "code": """
        vars: {name: x}
        steps:
          s:
            action:
              apicall:
                - sh -c 'echo {{ name }}'  #! 'sh -c'
                - bash -ec "echo {{ name }}"  #! 'bash -c'
                - sudo -u me /bin/sh -c -- {{ name }}  #! shell code
                - bash --norc -euo pipefail -c 'echo {{ name }}'  #! shell code
                - su - postgres -c 'psql {{ name }}'  #! 'su -c'
                - inside 'echo {{ name }}'  #! shell code
                - flock -w 5 /lock -c 'rm {{ name }}'  #! 'flock -c'
                - ssh -p 22 host rm {{ name }}  #! the key 'ssh'
                - sudo ssh host -t 'rm {{ name }}'  #! the key 'ssh'
                - ssh -i {{ name }} {{ name }} -l {{ name }} uptime
                - sudo -nu web env A=1 timeout -k 1 5 /usr/bin/ssh host rm {{ name }}  #! the key 'ssh'
                - sudo rsync -e ssh {{ name }} {{ name }}
                - sudo systemctl restart ssh nginx {{ name }}
                - sudo -n journalctl -u ssh --since today --grep {{ name }}
                - flock {{ name }} grep -c {{ name }}
                - sh -c 'echo "$1"' sh {{ name }}
                - sh script.sh -c {{ name }}
                - grep -c {{ name }} file
                - sh -c "docker ps --format {{.Names}}{{ '{{end}}' }}"
        """,
    "numbers": """
        vars:
          mode: 0755  #! "0755"
          version: {type: string, default: 1.10}
          ratio: {type: number, default: 0.50}
          pin: {secret: true, default: 04711}  #! this secret
        steps:
          s:
            assert:
              const: "{{ [mode, version, ratio, pin] }}"
              env: {UMASK: 0022}  #! 'env' does nothing
              expect:
                - value: 1.10  #! the number 1.1
                - value: [1e3]  #! the number 1000
                - value: ["1.10", 1.5, 10, -3, 2.0, 0.000001]
                - {op: "<", value: 0.80}
        """,
    "unused": """
        vars:
          forgotten: 1  #! 'forgotten' is never used
          in_shell: 1
          in-record: 1
          in-config: 1
          team: ops
          stored: 1
        steps:
          s:
            action: {shell: echo $in_shell, log: "{{ @run.vars.in-record }} {{ @run.step }}", parse: {var: stored}}
            on-error: {handler: named}
        error-handlers:
          named: {}
          by-type: {error-type-default: CommandError}
          _terminate: {apicall: page}
          spare: {apicall: page}  #! 'spare' is never used
        config: {lock: "{{ in-config }}", notify: ops}
        """,
    "whole-record": "vars: {a: 1}\nsteps: {s: {action: {apicall: report, stdin: '{{ @run.vars }}'}}}",
}


def test_each_rule_warns_where_it_should_and_nowhere_else(site):
    site.configure(textwrap.dedent(CONFIG))
    texts = {str(path): path.read_text() for path in map(site.write, FILES, FILES.values())}
    rows = site.json("lint", site.procedures)
    assert {row["path"]: row["error"] for row in rows} == dict.fromkeys(texts)
    for row in rows:
        lines = enumerate(texts[row["path"]].splitlines(), start=1)
        wanted = [(number, line.partition("#! ")[2]) for number, line in lines if "#! " in line]
        assert len(row["warnings"]) == len(wanted), row
        for warning, (number, text) in zip(row["warnings"], wanted, strict=True):
            assert re.match(rf"{re.escape(row['path'])}:{number}:\d+: warning: .*; ", warning) and text in warning
            assert "4711" not in warning.removeprefix(row["path"])


def test_warnings_fail_only_under_strict(site):
    path = site.write("job", "steps:\n  s: {approve: go on}\nconfig: {schedule: '@daily'}")
    done = site.checker("lint", path)
    assert (done.returncode, done.stdout) == (0, "1 file checked, 0 with errors, 1 with warnings\n")
    assert done.stderr.startswith(f"{path}:2:7: warning: ")
    assert site.checker("lint", "--strict", path).returncode == 1
    assert site.checker("lint", "--strict", path, site.write("broken", "steps:")).returncode == 2
    site.configure("defaults: {timeout: 1h}")
    assert site.checker("lint", "--strict", path).returncode == 0


def test_the_config_is_warned_of_too(site):
    site.configure("vars: {release: 12.10}")
    assert "checkerd.yaml:6:17: warning: " in site.checker("lint", "checkerd.yaml").stderr


def test_test_files_are_checked_with_the_shared_variables(site):
    site.configure("vars: {root: /srv}")
    site.write("job", "steps: {s: {action: {apicall: 'ls {{ root }}'}}}")
    path = site.write("job.test", "tests: {a: {expect: {step: t}}}")
    for target in (path, site.procedures):
        done = site.checker("lint", target)
        assert done.returncode == 2 and done.stderr.startswith(f"{path}:1:28: 'job' has no step 't'")


@pytest.mark.parametrize("pair", ["user: nobody", "env: {A: b}", "workdir: /nowhere", "timeout: 5", "output: json"])
def test_a_key_that_does_nothing_for_const_is_warned_of_and_still_runs(site, pair):
    path = site.write("job", f"steps: {{s: {{action: {{const: 1, {pair}}}}}}}")
    assert f"job.yaml:1:32: warning: '{pair.split(':')[0]}' does nothing" in site.checker("lint", path).stderr
    assert site.json("run", path)["task_status"] == "SUCCESS"

# promtool test rules checkerd.rules.test.yml
# Series have one value a minute from time 0. Each check on ALERTS lists all that fire, so any other alert fails it.
# The first cases have no state series, like pushed figures and those of 0.2.0.
rule_files: [checkerd.rules.yml]
evaluation_interval: 1m
tests:
  - name: a failure is told for its own instance, user and host, until a success
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'up{instance="b"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b"}', values: 0+60x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing"}', values: 0 0 2x27 0x30}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="dump", runner="daemon", procedure_instance="db=shop"}', values: 0x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="b", procedure="dump", runner="daemon", procedure_instance="db=billing"}', values: 0x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="it''s; id", runner="wrap", user="ann"}', values: 0 0 1x27 0x30}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="dump", runner="wrap", user="root"}', values: 0 0 1x27 0x30}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="dump", runner="wrap", user="ann"}', values: 0x60}
    promql_expr_test:
      - {expr: &firing 'group without (alertstate, severity) (ALERTS{alertstate="firing"})', eval_time: 1m, exp_samples: []}
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing"}', value: 1}
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="it''s; id", runner="wrap", user="ann"}', value: 1}
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="dump", runner="wrap", user="root"}', value: 1}
      - {expr: *firing, eval_time: 36m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdJobFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, procedure: dump, runner: daemon, procedure_instance: "db=billing", severity: critical}
            exp_annotations:
              summary: dump (db=billing) failed on a
              description: "Open failures: 2."
              command: checker job show 'dump'
          - exp_labels: {instance: a, procedure: "it's; id", runner: wrap, user: ann, severity: critical}
            exp_annotations:
              summary: it's; id of ann failed on a
              description: "Open failures: 1. The command assumes the default log folder."
              command: tail ~ann/'.local/state/checkerd/log/it'\''s; id/stderr'
          - exp_labels: {instance: a, procedure: dump, runner: wrap, user: root, severity: critical}
            exp_annotations:
              summary: dump of root failed on a
              description: "Open failures: 1. The command assumes the default log folder."
              command: tail '/var/log/checkerd/dump/stderr'

  - name: a failure and a success between two scrapes
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing"}', values: 0x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="dump", runner="daemon", procedure_instance="db=shop"}', values: 0x60}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing", status="error"}', values: 0x4 1x55}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing", status="timeout"}', values: 3x4 4x55}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="dump", runner="daemon", procedure_instance="db=shop", status="error"}', values: 7x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing"}', value: 1}
      - expr: *firing
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing"}', value: 1}
      - {expr: *firing, eval_time: 26m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdJobFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, procedure: dump, runner: daemon, procedure_instance: "db=billing", severity: critical}
            exp_annotations:
              summary: dump (db=billing) failed on a
              description: A run failed, but the job is no longer failing here.
              command: checker job show 'dump'

  - name: a new job fails and succeeds before its first scrape
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_procedure_running{instance="a", procedure="x", runner="wrap", user="ann"}', values: _x3 0x57}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="wrap", user="ann"}', values: _x3 0x57}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="wrap", user="ann", status="error"}', values: _x3 1x57}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="good", runner="wrap", user="ann"}', values: _x3 0x57}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="good", runner="wrap", user="ann", status="error"}', values: _x3 0x57}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="wrap", user="ann"}', value: 1}
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: old failures are no news when a host is first scraped, or after a gap
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'up{instance="b"}', values: _x20 1x9 0 0 1x28}
      - {series: 'checkerd_procedure_consecutive_failures{instance="b", procedure="x", runner="daemon"}', values: _x20 0x9 stale _ 0x28}
      - {series: 'checkerd_procedure_runs_total{instance="b", procedure="x", runner="daemon", status="error"}', values: _x20 9x9 stale _ 9x28}
      - {series: 'checkerd_procedure_runs_total{instance="b", procedure="x", runner="daemon", status="missed"}', values: _x20 2x9 stale _ 2x28}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 32m, exp_samples: []}
      - {expr: *firing, eval_time: 36m, exp_samples: []}
      - {expr: *firing, eval_time: 46m, exp_samples: []}

  - name: a failure and a success while node_exporter is down
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x9 0x59 1x30}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x9 stale _x59 4200+60x30}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="daemon"}', values: 0x9 stale _x59 0x30}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="daemon", status="error"}', values: 1x9 stale _x59 2x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 69m
        exp_samples:
          - {labels: '{alertname="CheckerdExporterDown", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon"}', value: 1}
      - {expr: *firing, eval_time: 91m, exp_samples: []}

  - name: counters that start again from 0 are no failure, and hide none
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="daemon", status="error"}', values: 9x19 0x4 1x35}
    promql_expr_test:
      - {expr: *firing, eval_time: 24m, exp_samples: []}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon"}', value: 1}

  - name: a cancelled or skipped run is no failure, and neither a cancel nor a pause clears one
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_last_run_success{instance="a", procedure="x", runner="daemon"}', values: 1 1 0x58}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="daemon", status="cancelled"}', values: _ _ 1x58}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="daemon", status="skipped"}', values: _ _ 1+1x58}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="bad", runner="daemon"}', values: 1x60}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="bad", runner="daemon", status="cancelled"}', values: _ _ 1x58}
      - {series: 'checkerd_procedure_paused{instance="a", procedure="bad", runner="daemon"}', values: 0 0 1x58}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="bad", runner="daemon"}', value: 1}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="bad", runner="daemon"}', value: 1}

  - name: one failed scrape resolves nothing and raises nothing
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x9 0 1x9}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x9 stale 660+60x9}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="daemon"}', values: 1x9 stale 1x9}
      - {series: 'checkerd_procedure_valid{instance="a", procedure="x", runner="daemon"}', values: 0x9 stale 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdFileBroken", instance="a", procedure="x", runner="daemon"}', value: 1}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdFileBroken", instance="a", procedure="x", runner="daemon"}', value: 1}

  - name: a run that does not start, with a daemon and on a host with only wrapped jobs
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing"}', values: 120x19 9000x40}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="dump", runner="daemon", procedure_instance="db=shop"}', values: 120 120 9000x58}
      - {series: 'up{instance="b"}', values: 1x60}
      - {series: 'checkerd_procedure_running{instance="b", procedure="x", runner="wrap", user="ann"}', values: 0x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="b", procedure="x", runner="wrap", user="ann"}', values: 120x19 9000x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 7m, exp_samples: []}
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="CheckerdJobOverdue", instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing"}', value: 1}
          - {labels: '{alertname="CheckerdJobOverdue", instance="b", procedure="x", runner="wrap", user="ann"}', value: 1}
      - {expr: *firing, eval_time: 26m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdJobOverdue
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, procedure: dump, runner: daemon, procedure_instance: "db=billing", severity: critical}
            exp_annotations:
              summary: dump (db=billing) is overdue on a
              description: Work that was due has not been done.
              command: checker job show 'dump'
          - exp_labels: {instance: b, procedure: x, runner: wrap, user: ann, severity: critical}
            exp_annotations:
              summary: x of ann is overdue on b
              description: Work that was due has not been done. Check cron, or delete the job's checkerd-wrap-*.prom if it is retired.
              command: crontab -l -u ann

  - name: paused, unscheduled, delayed and queued procedures are not overdue
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_paused{instance="a", procedure="paused", runner="daemon"}', values: 0 1x59}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="paused", runner="daemon"}', values: 120 stale}
      - {series: 'checkerd_procedure_paused{instance="a", procedure="until", runner="daemon"}', values: 0 1x59}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="until", runner="daemon"}', values: 120 9000x59}
      - {series: 'checkerd_procedure_running{instance="a", procedure="reboot", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_last_run_timestamp_seconds{instance="a", procedure="reboot", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_running{instance="a", procedure="waiting", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="waiting", runner="daemon"}', values: 120 120 86520x58}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: a first missed tick, and a later one
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="daemon", status="missed"}', values: _x5 1x34 2x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="CheckerdJobMissed", instance="a", procedure="x", runner="daemon"}', value: 1}
      - {expr: *firing, eval_time: 39m, exp_samples: []}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="CheckerdJobMissed", instance="a", procedure="x", runner="daemon"}', value: 1}
    alert_rule_test:
      - alertname: CheckerdJobMissed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, procedure: x, runner: daemon, severity: warning}
            exp_annotations:
              summary: x missed a run on a
              description: A tick passed while the host, the daemon or the timer was down, and will not be caught up on.
              command: checker job show 'x'

  - name: a first missed tick after the host was off
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x4 0x39 1x15}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x4 stale _x39 240 2760+60x14}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="daemon", status="missed"}', values: _x46 1x14}
    promql_expr_test:
      - expr: *firing
        eval_time: 46m
        exp_samples:
          - {labels: '{alertname="CheckerdJobMissed", instance="a", procedure="x", runner="daemon"}', value: 1}

  - name: each job is stuck by its own measure
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_running_since_timestamp_seconds{instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing"}', values: 0x19 stale}
      - {series: 'checkerd_procedure_stuck_after_seconds{instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing"}', values: 600x60}
      - {series: 'checkerd_procedure_running_since_timestamp_seconds{instance="a", procedure="dump", runner="daemon", procedure_instance="db=shop"}', values: 0x60}
      - {series: 'checkerd_procedure_stuck_after_seconds{instance="a", procedure="dump", runner="daemon", procedure_instance="db=shop"}', values: 28800x60}
      - {series: 'checkerd_procedure_running_since_timestamp_seconds{instance="a", procedure="dump", runner="wrap", user="ann"}', values: 0x19 stale}
      - {series: 'checkerd_procedure_stuck_after_seconds{instance="a", procedure="dump", runner="wrap", user="ann"}', values: 600x60}
      - {series: 'checkerd_procedure_running_since_timestamp_seconds{instance="a", procedure="dump", runner="wrap", user="bob"}', values: 0x60}
      - {series: 'checkerd_procedure_stuck_after_seconds{instance="a", procedure="dump", runner="wrap", user="bob"}', values: 7200x60}
      - {series: 'checkerd_procedure_running_since_timestamp_seconds{instance="a", procedure="busy", runner="daemon"}', values: 0+60x60}
      - {series: 'checkerd_procedure_stuck_after_seconds{instance="a", procedure="busy", runner="daemon"}', values: 600x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="CheckerdJobStuck", instance="a", procedure="dump", runner="daemon", procedure_instance="db=billing"}', value: 1}
          - {labels: '{alertname="CheckerdJobStuck", instance="a", procedure="dump", runner="wrap", user="ann"}', value: 1}
      - {expr: *firing, eval_time: 26m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdJobStuck
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: a, procedure: dump, runner: daemon, procedure_instance: "db=billing", severity: critical}
            exp_annotations:
              summary: dump (db=billing) is stuck on a
              description: A run has taken longer than its stuck-after, and has not ended.
              command: checker job show 'dump'
          - exp_labels: {instance: a, procedure: dump, runner: wrap, user: ann, severity: critical}
            exp_annotations:
              summary: dump of ann is stuck on a
              description: A run has taken longer than its stuck-after, and has not ended. If it has no process, it was lost in a crash, and the next run clears this.
              command: ps -f --forest -u ann

  - name: a file that stays broken, and one that is mended at once
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_valid{instance="a", procedure="x", runner="daemon"}', values: 1 0x9 1x9}
      - {series: 'checkerd_procedure_valid{instance="a", procedure="edited", runner="daemon"}', values: 1 0 0 0 1x16}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="CheckerdFileBroken", instance="a", procedure="x", runner="daemon"}', value: 1}
      - {expr: *firing, eval_time: 11m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdFileBroken
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, procedure: x, runner: daemon, severity: warning}
            exp_annotations:
              summary: The file of x is broken on a
              description: Its last good version stays in force. If it never had one, it does not run at all.
              command: checker job show 'x'

  - name: a dead daemon is one alert, and hides no wrapped job and no other host
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0 60x59}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="x", runner="daemon"}', values: 120x60}
      - {series: 'checkerd_procedure_running_since_timestamp_seconds{instance="a", procedure="x", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_stuck_after_seconds{instance="a", procedure="x", runner="daemon"}', values: 600x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="x", runner="wrap", user="ann"}', values: 120x60}
      - {series: 'up{instance="b"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b"}', values: 0+60x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="b", procedure="x", runner="daemon"}', values: 120x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="CheckerdDaemonDown", instance="a", runner="daemon"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="CheckerdDaemonDown", instance="a", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdJobOverdue", instance="a", procedure="x", runner="wrap", user="ann"}', value: 1}
          - {labels: '{alertname="CheckerdJobOverdue", instance="b", procedure="x", runner="daemon"}', value: 1}
    alert_rule_test:
      - alertname: CheckerdDaemonDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, runner: daemon, severity: critical}
            exp_annotations:
              summary: checkerd is down on a
              description: Its heartbeat is 4m 0s out. It is stopped or hung, it cannot write its metrics, or the host's clock is wrong.
              command: checker doctor

  - name: a restart is no alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x20}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0 60 60 60 240+60x16}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - {expr: *firing, eval_time: 5m, exp_samples: []}

  - name: a clock that is ahead does not hide a dead daemon
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x20}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 7200x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="CheckerdDaemonDown", instance="a", runner="daemon"}', value: 1}

  - name: a fault that lasts, and one that passes
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'up{instance="b"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b"}', values: 0+60x60}
      - {series: 'checkerd_faults{instance="a"}', values: 0 2x9 0x9}
      - {series: 'checkerd_faults{instance="b"}', values: 0 1 1 0x17}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="CheckerdDaemonFault", instance="a"}', value: 1}
      - {expr: *firing, eval_time: 11m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdDaemonFault
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: checkerd reports a fault on a
              description: "Faults: 2. Runs may not start, or their outcomes may reach nobody."
              command: checker status

  - name: notifications that wait through a failed scrape, and ones that drain
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'up{instance="b"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b"}', values: 0+60x60}
      - {series: 'checkerd_notifications_pending{instance="a"}', values: 0 1x4 stale 3x8 0x9}
      - {series: 'checkerd_notifications_pending{instance="b"}', values: 0 40x5 0 9x5 0x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="CheckerdNotificationsBackingUp", instance="a"}', value: 1}
      - {expr: *firing, eval_time: 16m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdNotificationsBackingUp
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Notifications are backing up on a
              description: "Not yet delivered: 3. The queue has not been empty for 10 minutes."
              command: checker status

  - name: textfiles that are gone, with a daemon and with only wrapped jobs
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x120}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0 60 stale}
      - {series: 'checkerd_procedure_running{instance="a", procedure="x", runner="wrap", user="ann"}', values: 0x120}
      - {series: 'up{instance="b"}', values: 1x120}
      - {series: 'checkerd_procedure_running{instance="b", procedure="x", runner="wrap", user="ann"}', values: 0 0 stale}
      - {series: 'up{instance="c"}', values: 1x120}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="c"}', values: 0 60 stale}
      - {series: 'checkerd_procedure_running{instance="c", procedure="x", runner="wrap", user="ann"}', values: 0 0 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 120m
        exp_samples:
          - {labels: '{alertname="CheckerdMetricsMissing", instance="a"}', value: 1}
          - {labels: '{alertname="CheckerdMetricsMissing", instance="b"}', value: 1}
          - {labels: '{alertname="CheckerdMetricsMissing", instance="c"}', value: 1}
    alert_rule_test:
      - alertname: CheckerdMetricsMissing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: checkerd's metrics are gone from a
              description: node_exporter answers without them, so failures there go unseen.
              command: checker doctor
          - exp_labels: {instance: b, severity: critical}
            exp_annotations:
              summary: checkerd's metrics are gone from b
              description: node_exporter answers without them, so failures there go unseen.
              command: checker doctor
          - exp_labels: {instance: c, severity: critical}
            exp_annotations:
              summary: checkerd's metrics are gone from c
              description: node_exporter answers without them, so failures there go unseen.
              command: checker doctor

  - name: a retired job, a retired host and a host with only wrapped jobs are no alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_running{instance="a", procedure="x", runner="daemon"}', values: 0 0 stale}
      - {series: 'checkerd_procedure_running{instance="a", procedure="x", runner="wrap", user="ann"}', values: 0 0 stale}
      - {series: 'up{instance="b"}', values: 1x60}
      - {series: 'checkerd_procedure_running{instance="b", procedure="x", runner="wrap", user="ann"}', values: 0x60}
      - {series: 'checkerd_procedure_running{instance="b", procedure="old", runner="wrap", user="ann"}', values: 0 0 stale}
      - {series: 'up{instance="c"}', values: 1 1 stale}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="c"}', values: 0 60 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: []}
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: an unreadable textfile matters only on a host with checkerd
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'node_textfile_scrape_error{instance="a"}', values: 0 1x9 0x9}
      - {series: 'up{instance="b"}', values: 1x20}
      - {series: 'node_textfile_scrape_error{instance="b"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="CheckerdTextfileUnreadable", instance="a"}', value: 1}
      - {expr: *firing, eval_time: 11m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdTextfileUnreadable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: node_exporter cannot read a textfile on a
              description: If the file is checkerd's, failures of the jobs in it go unseen. node_exporter's log names it.
              command: checker doctor

  - name: a dead node_exporter is told before its jobs' alerts end, and only on a host with checkerd
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1 1 0x120}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0 60 stale}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="daemon"}', values: 1 1 stale}
      - {series: 'up{instance="b"}', values: 1 1 0x120}
      - {series: 'checkerd_procedure_running{instance="b", procedure="x", runner="wrap", user="ann"}', values: 0 0 stale}
      - {series: 'up{instance="c"}', values: 0x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon"}', value: 1}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdExporterDown", instance="a"}', value: 1}
          - {labels: '{alertname="CheckerdExporterDown", instance="b"}', value: 1}
      - expr: *firing
        eval_time: 120m
        exp_samples:
          - {labels: '{alertname="CheckerdExporterDown", instance="a"}', value: 1}
          - {labels: '{alertname="CheckerdExporterDown", instance="b"}', value: 1}
    alert_rule_test:
      - alertname: CheckerdExporterDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: Prometheus cannot scrape a
              description: The host or its node_exporter is down, so failures there go unseen.
              command: checker doctor
          - exp_labels: {instance: b, severity: critical}
            exp_annotations:
              summary: Prometheus cannot scrape b
              description: The host or its node_exporter is down, so failures there go unseen.
              command: checker doctor

  - name: the last host drops out of the scrape targets
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1 1 stale}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0 60 stale}
      - {series: 'up{instance="b"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="CheckerdNoHosts"}', value: 1}
    alert_rule_test:
      - alertname: CheckerdNoHosts
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Prometheus scrapes no host with checkerd's metrics
              description: No other checkerd alert can fire. Check the scrape targets, then run the command on one of them.
              command: checker doctor

  - name: a job that only pushes is a host with metrics, and its NaN raises nothing
    interval: 1m
    input_series:
      - {series: 'push_time_seconds{job="checkerd", instance="a", procedure="dump", runner="daemon"}', values: 0x20}
      - {series: 'checkerd_procedure_running{job="checkerd", instance="a", procedure="dump", runner="daemon"}', values: 0x20}
      - {series: 'checkerd_procedure_stuck_after_seconds{job="checkerd", instance="a", procedure="dump", runner="daemon"}', values: 60x20}
      - {series: 'checkerd_procedure_running_since_timestamp_seconds{job="checkerd", instance="a", procedure="dump", runner="daemon"}', values: NaN NaN NaN NaN NaN}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{job="checkerd", instance="a", procedure="dump", runner="daemon"}', values: NaN NaN NaN NaN NaN}
    promql_expr_test:
      - {expr: *firing, eval_time: 8m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: a database that is away hides no overdue job, and a short outage is no alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x30}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x30}
      - {series: 'up{instance="b"}', values: 1x30}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b"}', values: 0+60x30}
      - {series: 'checkerd_cluster_database_up{instance="a"}', values: 1 0x19 1x10}
      - {series: 'checkerd_faults{instance="a"}', values: 0 1x19 0x10}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="dump", runner="daemon"}', values: 120x20 9000x10}
      - {series: 'checkerd_cluster_database_up{instance="b"}', values: 1 0 0 1x27}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CheckerdDatabaseAway", instance="a"}', value: 1}
          - {labels: '{alertname="CheckerdJobOverdue", instance="a", procedure="dump", runner="daemon"}', value: 1}
      - {expr: *firing, eval_time: 28m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdDatabaseAway
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: checkerd on a cannot reach the cluster's database
              description: Its local jobs go on. Tasks that need the cluster wait, and run-on-vip ticks are missed.
              command: checker doctor

  - name: a silent node and its waiting task are one alert each, however many nodes report them
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x30}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x30}
      - {series: 'up{instance="b"}', values: 1x30}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b"}', values: 0+60x30}
      - {series: 'checkerd_cluster_silent_nodes{instance="a"}', values: 0 1x19 0x10}
      - {series: 'checkerd_cluster_waiting_since_timestamp_seconds{instance="a"}', values: _ 60x19 stale}
      - {series: 'checkerd_cluster_silent_nodes{instance="b"}', values: 0 1x19 0x10}
      - {series: 'checkerd_cluster_waiting_since_timestamp_seconds{instance="b"}', values: _ 60x19 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="CheckerdNodeSilent"}', value: 1}
      - {expr: *firing, eval_time: 27m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdNodeSilent
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A node of checkerd's cluster is silent
              description: "Nodes not heard from: 1. Their tasks wait, and their runs keep their locks."
              command: checker node list
      - alertname: CheckerdTaskNotTaken
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A task in checkerd's cluster has no node to run it
              description: It was made 12m 0s ago. Its node is away, or no node holds the VIP.
              command: checker task list --status=PENDING

  - name: what a dead daemon last said of its cluster raises nothing
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x20}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0x20}
      - {series: 'checkerd_cluster_silent_nodes{instance="a"}', values: 1x20}
      - {series: 'checkerd_cluster_waiting_since_timestamp_seconds{instance="a"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CheckerdDaemonDown", instance="a", runner="daemon"}', value: 1}

  - name: a failure counts even if the job succeeds on another node before the next scrape, and then it clears
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x30}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x30}
      - {series: 'up{instance="b"}', values: 1x30}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b"}', values: 0+60x30}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="dump", runner="daemon", status="error"}', values: 0 0 1x28}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="dump", runner="daemon"}', values: 0 0 stale}
      - {series: 'checkerd_procedure_consecutive_failures{instance="b", procedure="dump", runner="daemon"}', values: _ _ 0x28}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdJobFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, procedure: dump, runner: daemon, severity: critical}
            exp_annotations:
              summary: dump failed on a
              description: A run failed, but the job is no longer failing here.
              command: checker job show 'dump'

  # From here on, jobs have states.
  - name: each state raises its alert while it holds, and a name may begin with a dash
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="-it''s", runner="daemon", procedure_instance="db=shop", state="failing"}', values: _ 1x9 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="-it''s", runner="daemon", procedure_instance="db=shop", state="stuck"}', values: _ 1x9 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="-it''s", runner="daemon", procedure_instance="db=shop", state="overdue"}', values: _ 1x9 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="-it''s", runner="daemon", state="broken"}', values: _ 1x9 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="-it''s", runner="daemon", procedure_instance="db=shop", state="ok"}', values: 1 stale _x9 1x49}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="-it''s", runner="daemon", procedure_instance="db=shop"}', values: 0 3x9 0x49}
      - {series: 'checkerd_procedure_state{instance="a", procedure="-it''s", runner="daemon", procedure_instance="db=billing", state="ok"}', values: 1 stale _x9 1x49}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="-it''s", runner="daemon", procedure_instance="db=shop"}', value: 1}
          - {labels: '{alertname="CheckerdJobStuck", instance="a", procedure="-it''s", runner="daemon", procedure_instance="db=shop"}', value: 1}
          - {labels: '{alertname="CheckerdJobOverdue", instance="a", procedure="-it''s", runner="daemon", procedure_instance="db=shop"}', value: 1}
          - {labels: '{alertname="CheckerdFileBroken", instance="a", procedure="-it''s", runner="daemon"}', value: 1}
      - {expr: *firing, eval_time: 16m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdJobFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, procedure: "-it's", runner: daemon, procedure_instance: "db=shop", severity: critical}
            exp_annotations:
              summary: "-it's (db=shop) failed on a"
              description: "Open failures: 3."
              command: checker job show -- '-it'\''s'
      - alertname: CheckerdJobStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, procedure: "-it's", runner: daemon, procedure_instance: "db=shop", severity: critical}
            exp_annotations:
              summary: "-it's (db=shop) is stuck on a"
              description: A run has taken longer than its stuck-after, and has not ended.
              command: checker job show -- '-it'\''s'
      - alertname: CheckerdJobOverdue
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, procedure: "-it's", runner: daemon, procedure_instance: "db=shop", severity: critical}
            exp_annotations:
              summary: "-it's (db=shop) is overdue on a"
              description: Work that was due has not been done.
              command: checker job show -- '-it'\''s'
      - alertname: CheckerdFileBroken
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, procedure: "-it's", runner: daemon, severity: warning}
            exp_annotations:
              summary: The file of -it's is broken on a
              description: Its last good version stays in force. If it never had one, it does not run at all.
              command: checker job show -- '-it'\''s'

  - name: a standby, a pause, a run that outlasts its period and a short wait for approval raise nothing
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'up{instance="b"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b"}', values: 0+60x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="standby", runner="daemon", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="a", procedure="standby", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="standby", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="standby", runner="daemon"}', values: 2x60}
      - {series: 'checkerd_procedure_state{instance="b", procedure="standby", runner="daemon", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="b", procedure="standby", runner="daemon"}', values: 1x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="paused", runner="daemon", state="paused"}', values: 1x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="paused", runner="daemon", procedure_instance="db=shop"}', values: 0x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="long", runner="daemon", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="long", runner="daemon"}', values: 60x60}
      - {series: 'checkerd_procedure_running_since_timestamp_seconds{instance="a", procedure="long", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_stuck_after_seconds{instance="a", procedure="long", runner="daemon"}', values: 28800x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="asks", runner="daemon", state="needs-approval"}', values: 1x27 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="asks", runner="daemon", state="ok"}', values: _x28 1x32}
      - {series: 'checkerd_procedure_running_since_timestamp_seconds{instance="a", procedure="asks", runner="daemon"}', values: 0x27 stale}
      - {series: 'checkerd_procedure_stuck_after_seconds{instance="a", procedure="asks", runner="daemon"}', values: 600x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - {expr: *firing, eval_time: 27m, exp_samples: []}
      - {expr: *firing, eval_time: 31m, exp_samples: []}
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: figures with no states are judged even beside a job of the same name that has them
    interval: 1m
    input_series:
      - {series: 'up{instance="a", job="node"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a", job="node"}', values: 0+60x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", job="node", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="daemon", job="node"}', values: 1x60}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="daemon", job="checkerd"}', values: 1x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="x", runner="wrap", user="ann", job="node"}', values: 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon", job="checkerd"}', value: 1}
          - {labels: '{alertname="CheckerdJobOverdue", instance="a", procedure="x", runner="wrap", user="ann", job="node"}', value: 1}

  - name: with no daemon, a wrapped job's states begin at their due times
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_procedure_running{instance="a", procedure="hangs", runner="wrap", user="ann"}', values: 1x19 0x40}
      - {series: 'checkerd_procedure_state{instance="a", procedure="hangs", runner="wrap", user="ann", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_state_due_timestamp_seconds{instance="a", procedure="hangs", runner="wrap", user="ann", state="stuck"}', values: 570x19 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="forgotten", runner="wrap", user="ann", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_state_due_timestamp_seconds{instance="a", procedure="forgotten", runner="wrap", user="ann", state="overdue"}', values: 570x19 9000x40}
      - {series: 'checkerd_procedure_state{instance="a", procedure="good", runner="wrap", user="ann", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_state_due_timestamp_seconds{instance="a", procedure="good", runner="wrap", user="ann", state="overdue"}', values: 300+60x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="good", runner="wrap", user="ann"}', values: 0x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="told", runner="wrap", user="ann", state="stuck"}', values: _x10 1x9 stale}
      - {series: 'checkerd_procedure_state_due_timestamp_seconds{instance="a", procedure="told", runner="wrap", user="ann", state="stuck"}', values: 570x19 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="CheckerdJobStuck", instance="a", procedure="hangs", runner="wrap", user="ann"}', value: 1}
          - {labels: '{alertname="CheckerdJobOverdue", instance="a", procedure="forgotten", runner="wrap", user="ann"}', value: 1}
          - {labels: '{alertname="CheckerdJobStuck", instance="a", procedure="told", runner="wrap", user="ann"}', value: 1}
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: a dead daemon's states go on, and only wrapped jobs get new ones
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0 60x59}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="failing"}', values: 1x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="stuck"}', values: 1x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="y", runner="daemon", state="overdue"}', values: 1x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="z", runner="daemon", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="z", runner="daemon"}', values: 120x60}
      - {series: 'checkerd_procedure_running_since_timestamp_seconds{instance="a", procedure="z", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_stuck_after_seconds{instance="a", procedure="z", runner="daemon"}', values: 600x60}
      - {series: 'checkerd_procedure_placed_here{instance="a", procedure="standby", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="standby", runner="daemon", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="standby", runner="daemon"}', values: 120x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="wrap", user="ann", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_state_due_timestamp_seconds{instance="a", procedure="x", runner="wrap", user="ann", state="overdue"}', values: 600x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="CheckerdDaemonDown", instance="a", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdJobStuck", instance="a", procedure="x", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdJobOverdue", instance="a", procedure="y", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdJobOverdue", instance="a", procedure="x", runner="wrap", user="ann"}', value: 1}

  - name: a failure that was seen ends with its state, whether mended or acknowledged
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="failing"}', values: _x5 1 1 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="ok"}', values: 1x4 stale _ 1x53}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="daemon"}', values: 0x4 1 1 0x53}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="daemon", status="error"}', values: 0x4 1x55}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon"}', value: 1}
      - {expr: *firing, eval_time: 12m, exp_samples: []}
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - {expr: *firing, eval_time: 21m, exp_samples: []}
      - {expr: *firing, eval_time: 28m, exp_samples: []}

  - name: a failure between two scrapes counts at once, even soon after one that was seen
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="failing"}', values: _x5 1 1 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="ok"}', values: 1x4 stale _ 1x53}
      - {series: 'checkerd_procedure_consecutive_failures{instance="a", procedure="x", runner="daemon"}', values: 0x4 1 1 0x53}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="daemon", status="error"}', values: 0x4 1x8 2x46}
    promql_expr_test:
      - {expr: *firing, eval_time: 13m, exp_samples: []}
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon"}', value: 1}
      - expr: *firing
        eval_time: 28m
        exp_samples:
          - {labels: '{alertname="CheckerdJobFailed", instance="a", procedure="x", runner="daemon"}', value: 1}
      - {expr: *firing, eval_time: 35m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdJobFailed
        eval_time: 14m
        exp_alerts:
          - exp_labels: {instance: a, procedure: x, runner: daemon, severity: critical}
            exp_annotations:
              summary: x failed on a
              description: A run failed, but the job is no longer failing here.
              command: checker job show 'x'

  - name: a missed tick gives way to overdue and does not come back, and is told if the next run comes soon
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="daemon", status="missed"}', values: _x5 1x55}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="ok"}', values: 1x9 stale _ _ 1x47}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="overdue"}', values: _x10 1 1 1 stale}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="y", runner="daemon", status="missed"}', values: _x5 1x55}
      - {series: 'checkerd_procedure_state{instance="a", procedure="y", runner="daemon", state="ok"}', values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="CheckerdJobMissed", instance="a", procedure="x", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdJobMissed", instance="a", procedure="y", runner="daemon"}', value: 1}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="CheckerdJobOverdue", instance="a", procedure="x", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdJobMissed", instance="a", procedure="y", runner="daemon"}', value: 1}
      - expr: *firing
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="CheckerdJobMissed", instance="a", procedure="y", runner="daemon"}', value: 1}
      - {expr: *firing, eval_time: 25m, exp_samples: []}
      - {expr: *firing, eval_time: 35m, exp_samples: []}

  - name: a long wait for approval, and a broken file, last through failed scrapes
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x19 0 1x11 0 1x26}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x19 stale 1260+60x11 stale 2040+60x26}
      - {series: 'checkerd_procedure_state{instance="a", procedure="asks", runner="daemon", state="needs-approval"}', values: 1x19 stale 1x11 stale 1x5 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="asks", runner="daemon", state="ok"}', values: _x40 1x20}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="broken"}', values: 1x19 stale 1x11 stale 1x5 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="ok"}', values: _x40 1x20}
      - {series: 'checkerd_procedure_state{instance="a", procedure="y", runner="daemon", state="broken"}', values: _x25 1 1 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CheckerdFileBroken", instance="a", procedure="x", runner="daemon"}', value: 1}
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="CheckerdFileBroken", instance="a", procedure="x", runner="daemon"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="CheckerdFileBroken", instance="a", procedure="x", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdJobNeedsApproval", instance="a", procedure="asks", runner="daemon"}', value: 1}
      - expr: *firing
        eval_time: 33m
        exp_samples:
          - {labels: '{alertname="CheckerdFileBroken", instance="a", procedure="x", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdJobNeedsApproval", instance="a", procedure="asks", runner="daemon"}', value: 1}
      - {expr: *firing, eval_time: 40m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdJobNeedsApproval
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, procedure: asks, runner: daemon, severity: warning}
            exp_annotations:
              summary: asks needs approval on a
              description: It has been waiting for someone's approval for 30 minutes or more.
              command: checker job show 'asks'

  - name: a job that every host leaves to another is one alert for its cluster, in place of its missed ticks
    interval: 1m
    input_series:
      - {series: 'up{instance="a", cluster="eu"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a", cluster="eu"}', values: 0+60x60}
      - {series: 'up{instance="b", cluster="eu"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b", cluster="eu"}', values: 0+60x60}
      - {series: 'up{instance="c", cluster="us"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="c", cluster="us"}', values: 0+60x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", cluster="eu", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="a", procedure="x", runner="daemon", cluster="eu"}', values: 0x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="x", runner="daemon", cluster="eu"}', values: 9000x60}
      - {series: 'checkerd_procedure_state{instance="b", procedure="x", runner="daemon", cluster="eu", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="b", procedure="x", runner="daemon", cluster="eu"}', values: 0x19 1x40}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="b", procedure="x", runner="daemon", cluster="eu"}', values: 9000x60}
      - {series: 'checkerd_procedure_state{instance="c", procedure="x", runner="daemon", cluster="us", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="c", procedure="x", runner="daemon", cluster="us"}', values: 1x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="c", procedure="x", runner="daemon", cluster="us"}', values: 9000x60}
      - {series: 'checkerd_procedure_runs_total{instance="a", procedure="x", runner="daemon", cluster="eu", status="missed"}', values: _x12 1x48}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="CheckerdJobUnplaced", cluster="eu", procedure="x"}', value: 1}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="CheckerdJobUnplaced", cluster="eu", procedure="x"}', value: 1}
      - {expr: *firing, eval_time: 25m, exp_samples: []}
    alert_rule_test:
      - alertname: CheckerdJobUnplaced
        eval_time: 10m
        exp_alerts:
          - exp_labels: {cluster: eu, procedure: x, severity: critical}
            exp_annotations:
              summary: No host runs x in eu
              description: Every host that is scraped leaves it to another. Its run-on-node names none of them, or none holds the VIP.
              command: checker job show 'x'

  - name: a job is not unplaced if it is held elsewhere, moves, is paused or has no schedule
    interval: 1m
    input_series:
      - {series: 'up{instance="a", rack="1"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a", rack="1"}', values: 0+60x60}
      - {series: 'up{instance="b", rack="2"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b", rack="2"}', values: 0+60x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="held", runner="daemon", rack="1", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="a", procedure="held", runner="daemon", rack="1"}', values: 0x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="held", runner="daemon", rack="1"}', values: 9000x60}
      - {series: 'checkerd_procedure_state{instance="b", procedure="held", runner="daemon", rack="2", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="b", procedure="held", runner="daemon", rack="2"}', values: 1x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="b", procedure="held", runner="daemon", rack="2"}', values: 9000x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="moves", runner="daemon", rack="1", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="a", procedure="moves", runner="daemon", rack="1"}', values: 1x4 0x55}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="moves", runner="daemon", rack="1"}', values: 9000x60}
      - {series: 'checkerd_procedure_state{instance="b", procedure="moves", runner="daemon", rack="2", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="b", procedure="moves", runner="daemon", rack="2"}', values: 0x12 1x47}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="b", procedure="moves", runner="daemon", rack="2"}', values: 9000x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="paused", runner="daemon", rack="1", state="paused"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="a", procedure="paused", runner="daemon", rack="1"}', values: 0x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="paused", runner="daemon", rack="1"}', values: 9000x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="manual", runner="daemon", rack="1", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="a", procedure="manual", runner="daemon", rack="1"}', values: 0x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="manual", runner="wrap", user="ann", rack="1", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="manual", runner="wrap", user="ann", rack="1"}', values: 9000x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: []}
      - {expr: *firing, eval_time: 16m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: []}

  - name: a job whose daemon is dead is not unplaced, but one whose host is gone is
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x60}
      - {series: 'up{instance="b"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b"}', values: 0x60}
      - {series: 'up{instance="c"}', values: 1 0x59}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="c"}', values: 0 stale}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="a", procedure="x", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="x", runner="daemon"}', values: 9000x60}
      - {series: 'checkerd_procedure_state{instance="b", procedure="x", runner="daemon", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="b", procedure="x", runner="daemon"}', values: 1x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="b", procedure="x", runner="daemon"}', values: 9000x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="y", runner="daemon", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="a", procedure="y", runner="daemon"}', values: 0x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="y", runner="daemon"}', values: 9000x60}
      - {series: 'checkerd_procedure_placed_here{instance="c", procedure="y", runner="daemon"}', values: 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CheckerdDaemonDown", instance="b", runner="daemon"}', value: 1}
          - {labels: '{alertname="CheckerdExporterDown", instance="c"}', value: 1}
          - {labels: '{alertname="CheckerdJobUnplaced", procedure="y"}', value: 1}

  - name: an unplaced job stands for a waiting task only while no node holds the VIP
    interval: 1m
    input_series:
      - {series: 'up{instance="a", cluster="eu"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="a", cluster="eu"}', values: 0+60x60}
      - {series: 'checkerd_cluster_holds_vip{instance="a", cluster="eu"}', values: 0x60}
      - {series: 'checkerd_cluster_waiting_since_timestamp_seconds{instance="a", cluster="eu"}', values: 0x60}
      - {series: 'checkerd_procedure_state{instance="a", procedure="x", runner="daemon", cluster="eu", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="a", procedure="x", runner="daemon", cluster="eu"}', values: 0x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="a", procedure="x", runner="daemon", cluster="eu"}', values: 9000x60}
      - {series: 'up{instance="b", cluster="us"}', values: 1x60}
      - {series: 'checkerd_heartbeat_timestamp_seconds{instance="b", cluster="us"}', values: 0+60x60}
      - {series: 'checkerd_cluster_holds_vip{instance="b", cluster="us"}', values: 1x60}
      - {series: 'checkerd_cluster_waiting_since_timestamp_seconds{instance="b", cluster="us"}', values: 0x60}
      - {series: 'checkerd_procedure_state{instance="b", procedure="x", runner="daemon", cluster="us", state="ok"}', values: 1x60}
      - {series: 'checkerd_procedure_placed_here{instance="b", procedure="x", runner="daemon", cluster="us"}', values: 0x60}
      - {series: 'checkerd_procedure_next_run_timestamp_seconds{instance="b", procedure="x", runner="daemon", cluster="us"}', values: 9000x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CheckerdJobUnplaced", cluster="eu", procedure="x"}', value: 1}
          - {labels: '{alertname="CheckerdJobUnplaced", cluster="us", procedure="x"}', value: 1}
          - {labels: '{alertname="CheckerdTaskNotTaken", cluster="us"}', value: 1}

# Alerts for checkerd's procedures and wrapped jobs; docs/alerts.md explains them. Needs Prometheus 2.42 or later.
# keep_firing_for and last_over_time keep one failed scrape from resolving an alert.
# A rule may read those above it, alerts too, so their order matters.
# Commands quote names for the shell, since any user may choose a wrapped job's name.
groups:
  - name: checkerd
    rules:
      # The counters that rose in the last 15 minutes. increase() would miss the second and third of these cases:
      # it rose between two scrapes; it rose while the host was not scraped; it appeared on a scraped host above 0.
      - record: checkerd:bad_runs:recent
        expr: |
          checkerd_procedure_runs_total{status=~"error|timeout|missed"}
            > min_over_time(checkerd_procedure_runs_total{status=~"error|timeout|missed"}[15m])
          or
          checkerd_procedure_runs_total{status=~"error|timeout|missed"} > (
            last_over_time(checkerd_procedure_runs_total{status=~"error|timeout|missed"}[1d] offset 15m)
            or
            0 * (
              count_over_time(checkerd_procedure_runs_total{status=~"error|timeout|missed"}[15m])
                < ignoring (procedure, procedure_instance, runner, user, status) group_left sum_over_time(up[15m])
            )
          )

      # Remembers for a week which hosts have a daemon or wrapped jobs, so that their silence is noticed.
      - record: checkerd:last_seen:timestamp_seconds
        expr: |
          label_replace(timestamp(checkerd_heartbeat_timestamp_seconds), "runner", "daemon", "", "")
          or
          max without (procedure, user) (timestamp(checkerd_procedure_running{runner="wrap"}))
          or
          last_over_time(checkerd:last_seen:timestamp_seconds[1d]) > time() - 7 * 86400

      # abs(), since a host whose clock is ahead would otherwise hide a dead daemon.
      - record: checkerd:stale_heartbeat:seconds
        expr: |
          label_replace(
            abs(timestamp(checkerd_heartbeat_timestamp_seconds) - checkerd_heartbeat_timestamp_seconds) > 120,
            "runner", "daemon", "", ""
          )

      # 1 for each state of a job, other than ok. It is what checkerd says, or else what a wrapped job said would begin
      # by now, since nothing may rewrite its file. Only figures with no states, pushed or from 0.2.0, are judged here.
      - record: checkerd:job_state
        expr: |
          checkerd_procedure_state{state!="ok"}
          or
          group without () (checkerd_procedure_state_due_timestamp_seconds < time())
          or
          group without () (
            label_replace(checkerd_procedure_consecutive_failures > 0, "state", "failing", "", "")
            or
            label_replace(checkerd_procedure_valid == 0, "state", "broken", "", "")
            or
            label_replace(checkerd_procedure_paused == 1, "state", "paused", "", "")
            or
            (
              label_replace(time() - checkerd_procedure_next_run_timestamp_seconds > 300, "state", "overdue", "", "")
              or
              label_replace(
                time() - checkerd_procedure_running_since_timestamp_seconds > checkerd_procedure_stuck_after_seconds,
                "state", "stuck", "", ""
              )
            ) unless on (job, instance, runner) checkerd:stale_heartbeat:seconds
          ) unless ignoring (state, procedure_instance) checkerd_procedure_state

      # The counters of a failing job. If they have not moved since, it has had no failure that went unseen.
      - record: checkerd:bad_runs:seen
        expr: |
          checkerd_procedure_runs_total{status=~"error|timeout"}
          and ignoring (status, state) checkerd:job_state{state="failing"}

      # The value is the number of open failures, and so 0 for one that came and went unseen.
      - alert: CheckerdJobFailed
        expr: |
          checkerd_procedure_consecutive_failures > 0 and ignoring (state) checkerd:job_state{state="failing"}
          or
          group without (state) (checkerd:job_state{state="failing"})
          or
          0 * group without (status) (
            checkerd:bad_runs:recent{status!="missed"}
            unless checkerd:bad_runs:recent == last_over_time(checkerd:bad_runs:seen[20m])
          )
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.procedure }}{{ with $labels.procedure_instance }} ({{ . }}){{ end }}{{ with $labels.user }} of {{ . }}{{ end }}
            failed on {{ $labels.instance }}
          description: >-
            {{ if $value }}Open failures: {{ $value }}.
            {{- else }}A run failed, but the job is no longer failing here.{{ end }}
            {{- if $labels.user }} The command assumes the default log folder.{{ end }}
          command: >-
            {{ $name := $labels.procedure | reReplaceAll "'" "'\\''" -}}
            {{ if not $labels.user }}checker job show {{ if match "^-" $name }}-- {{ end }}'{{ $name }}'
            {{- else if eq $labels.user "root" }}tail '/var/log/checkerd/{{ $name }}/stderr'
            {{- else }}tail ~{{ $labels.user }}/'.local/state/checkerd/log/{{ $name }}/stderr'{{ end }}

      - alert: CheckerdJobOverdue
        expr: group without (state) (checkerd:job_state{state="overdue"})
        for: 1m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.procedure }}{{ with $labels.procedure_instance }} ({{ . }}){{ end }}{{ with $labels.user }} of {{ . }}{{ end }}
            is overdue on {{ $labels.instance }}
          description: >-
            Work that was due has not been done.
            {{- if $labels.user }} Check cron, or delete the job's checkerd-wrap-*.prom if it is retired.{{ end }}
          command: >-
            {{ with $labels.user }}crontab -l -u {{ . }}
            {{- else }}checker job show {{ if match "^-" $labels.procedure }}-- {{ end -}}
            '{{ $labels.procedure | reReplaceAll "'" "'\\''" }}'{{ end }}

      # Not `without (instance)`, since any other label that differs between hosts would part a standby from the holder.
      # A dead daemon that had the job still counts as having it, since CheckerdDaemonDown tells of that.
      - alert: CheckerdJobUnplaced
        expr: |
          max by (cluster, procedure) (checkerd_procedure_placed_here) == 0
          and on (cluster, procedure) (
            checkerd_procedure_next_run_timestamp_seconds
            and ignoring (procedure_instance) checkerd_procedure_placed_here
            unless ignoring (state, procedure_instance) checkerd:job_state{state="paused"}
            unless on (job, instance) checkerd:stale_heartbeat:seconds
          )
        for: 10m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: No host runs {{ $labels.procedure }}{{ with $labels.cluster }} in {{ . }}{{ end }}
          description: >-
            Every host that is scraped leaves it to another. Its run-on-node names none of them, or none holds the VIP.
          command: &show >-
            checker job show {{ if match "^-" $labels.procedure }}-- {{ end -}}
            '{{ $labels.procedure | reReplaceAll "'" "'\\''" }}'

      # It gives way to the two alerts above. keep_firing_for would make it overlap them.
      - alert: CheckerdJobMissed
        expr: |
          max without (status) (last_over_time(checkerd:bad_runs:recent{status="missed"}[5m]))
          unless ignoring (alertname, alertstate, severity)
            last_over_time(ALERTS{alertname="CheckerdJobOverdue", alertstate="firing"}[15m])
          unless on (cluster, procedure)
            last_over_time(ALERTS{alertname="CheckerdJobUnplaced", alertstate="firing"}[15m])
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.procedure }}{{ with $labels.procedure_instance }} ({{ . }}){{ end }}
            missed a run on {{ $labels.instance }}
          description: A tick passed while the host, the daemon or the timer was down, and will not be caught up on.
          command: *show

      - alert: CheckerdJobStuck
        expr: group without (state) (checkerd:job_state{state="stuck"})
        for: 1m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.procedure }}{{ with $labels.procedure_instance }} ({{ . }}){{ end }}{{ with $labels.user }} of {{ . }}{{ end }}
            is stuck on {{ $labels.instance }}
          description: >-
            A run has taken longer than its stuck-after, and has not ended.
            {{- if $labels.user }} If it has no process, it was lost in a crash, and the next run clears this.{{ end }}
          command: >-
            {{ with $labels.user }}ps -f --forest -u {{ . }}
            {{- else }}checker job show {{ if match "^-" $labels.procedure }}-- {{ end -}}
            '{{ $labels.procedure | reReplaceAll "'" "'\\''" }}'{{ end }}

      # In these two, a failed scrape must not start the long `for` again.
      - alert: CheckerdJobNeedsApproval
        expr: |
          group without (state) (
            checkerd:job_state{state="needs-approval"}
            or
            last_over_time(checkerd:job_state{state="needs-approval"}[5m]) and on (job, instance) up == 0
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.procedure }}{{ with $labels.procedure_instance }} ({{ . }}){{ end }}
            needs approval on {{ $labels.instance }}
          description: It has been waiting for someone's approval for 30 minutes or more.
          command: *show

      - alert: CheckerdFileBroken
        expr: |
          group without (state) (
            checkerd:job_state{state="broken"}
            or
            last_over_time(checkerd:job_state{state="broken"}[5m]) and on (job, instance) up == 0
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The file of {{ $labels.procedure }} is broken on {{ $labels.instance }}
          description: Its last good version stays in force. If it never had one, it does not run at all.
          command: *show

      - alert: CheckerdDaemonDown
        expr: checkerd:stale_heartbeat:seconds
        for: 1m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: checkerd is down on {{ $labels.instance }}
          description: >-
            Its heartbeat is {{ $value | humanizeDuration }} out. It is stopped or hung, it cannot write its metrics,
            or the host's clock is wrong.
          command: checker doctor

      - alert: CheckerdDaemonFault
        expr: |
          last_over_time(checkerd_faults[5m]) > 0
          unless on (job, instance) last_over_time(checkerd_cluster_database_up[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: checkerd reports a fault on {{ $labels.instance }}
          description: "Faults: {{ $value }}. Runs may not start, or their outcomes may reach nobody."
          command: checker status

      - alert: CheckerdDatabaseAway
        expr: last_over_time(checkerd_cluster_database_up[5m]) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: checkerd on {{ $labels.instance }} cannot reach the cluster's database
          description: Its local jobs go on. Tasks that need the cluster wait, and run-on-vip ticks are missed.
          command: checker doctor

      # Every node reports these two, so they drop `instance`. A dead daemon's figures are frozen, and do not count.
      - alert: CheckerdNodeSilent
        expr: |
          max without (instance) (
            checkerd_cluster_silent_nodes > 0 unless on (job, instance) checkerd:stale_heartbeat:seconds
          )
        for: 3m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node of checkerd's cluster is silent
          description: "Nodes not heard from: {{ $value }}. Their tasks wait, and their runs keep their locks."
          command: checker node list

      # With no holder of the VIP, CheckerdJobUnplaced fires first and names the jobs.
      - alert: CheckerdTaskNotTaken
        expr: |
          max without (instance) (
            time() - checkerd_cluster_waiting_since_timestamp_seconds > 600
            unless on (job, instance) checkerd:stale_heartbeat:seconds
          )
          unless on (cluster) (
            ALERTS{alertname="CheckerdJobUnplaced", alertstate="firing"} unless on (cluster) checkerd_cluster_holds_vip == 1
          )
        for: 1m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: A task in checkerd's cluster has no node to run it
          description: It was made {{ $value | humanizeDuration }} ago. Its node is away, or no node holds the VIP.
          command: checker task list --status=PENDING

      - alert: CheckerdNotificationsBackingUp
        expr: last_over_time(checkerd_notifications_pending[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Notifications are backing up on {{ $labels.instance }}
          description: "Not yet delivered: {{ $value }}. The queue has not been empty for 10 minutes."
          command: checker status

      # The last wrapped job may be retired in silence as long as a daemon still reports.
      - alert: CheckerdMetricsMissing
        expr: |
          max without (runner) (
            checkerd:last_seen:timestamp_seconds{runner="daemon"}
            or
            checkerd:last_seen:timestamp_seconds unless on (job, instance) checkerd_procedure_running
          )
          and on (job, instance) up == 1
          unless on (job, instance) checkerd_heartbeat_timestamp_seconds
        for: 3m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: checkerd's metrics are gone from {{ $labels.instance }}
          description: node_exporter answers without them, so failures there go unseen.
          command: checker doctor

      - alert: CheckerdTextfileUnreadable
        expr: last_over_time(node_textfile_scrape_error[5m]) > 0 and on (job, instance) checkerd:last_seen:timestamp_seconds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: node_exporter cannot read a textfile on {{ $labels.instance }}
          description: If the file is checkerd's, failures of the jobs in it go unseen. node_exporter's log names it.
          command: checker doctor

      - alert: CheckerdExporterDown
        expr: up == 0 and on (job, instance) checkerd:last_seen:timestamp_seconds
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape {{ $labels.instance }}
          description: The host or its node_exporter is down, so failures there go unseen.
          command: checker doctor

      - alert: CheckerdNoHosts
        expr: |
          absent(
            checkerd:last_seen:timestamp_seconds and on (job, instance) up
            or
            checkerd_procedure_running and on (job, instance) push_time_seconds
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus scrapes no host with checkerd's metrics
          description: No other checkerd alert can fire. Check the scrape targets, then run the command on one of them.
          command: checker doctor

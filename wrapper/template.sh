#!/usr/bin/env bash
# A cron job to copy. A setting may also come from the crontab; `checker-wrap --help` explains each.
# shellcheck disable=SC2034,SC1091  # the last line uses the settings, and is found on PATH

MAX_EXECUTION_TIME=${MAX_EXECUTION_TIME:-8h}
SET_EXECUTION_LOCK=${SET_EXECUTION_LOCK:-}
START_DELAY_RANGE=${START_DELAY_RANGE:-0-0}
# REPORT_MAIL=ops@example.com
# ZABBIX_ITEM=backup.ok
PATH=$PATH:/usr/local/bin  # cron's own lacks the folder that checker-wrap is in

# The job. It stops at the first command that fails, and every command is traced in the log.
main() {
    "$@"
}

# Runs once at the end, after a failure or timeout too, and sees the variables that main set.
on_exit() {
    :
}

source checker-wrap.sh

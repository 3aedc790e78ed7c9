#!/usr/bin/env bash
# Sourced by the last line of a job made from template.sh. It starts the job's file again under checker-wrap,
# and the second time round runs its main().

if [[ ${CHECKER_WRAP_INSIDE:-} != "$0" ]]; then
    export MAX_EXECUTION_TIME SET_EXECUTION_LOCK START_DELAY_RANGE LOGS REPORT_MAIL REPORT_SUBJ ZABBIX_ITEM HOSTNAME
    name=${0##*/}
    if (($#)); then
        # So that runs with other arguments share no lock and no logs.
        name+=-$(printf '%s\0' "$@" | cksum | cut -d ' ' -f 1)
    fi
    CHECKER_WRAP_INSIDE=$0 exec checker-wrap --name "$name" -- "$BASH" "$0" "$@"
fi

# Or a job that this one starts would take them for its own.
export -n MAX_EXECUTION_TIME SET_EXECUTION_LOCK START_DELAY_RANGE LOGS REPORT_MAIL REPORT_SUBJ ZABBIX_ITEM
unset CHECKER_WRAP_INSIDE
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
if declare -F on_exit >/dev/null; then
    trap on_exit EXIT
fi
set -euxo pipefail
main "$@"

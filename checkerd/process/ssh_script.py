"""Writes the POSIX shell text that supervises a command on another host. It travels on ssh's standard input."""

import math
from shlex import join, quote

from checkerd.process.output_filter_processes import BACKGROUND_MASK, WITH_INPUT_OPEN
from checkerd.process.process_tree import OUT_OF_REACH_WAIT, SIGKILL_WAIT
from checkerd.process.protocol import NAMED_SURVIVORS, CommandSpec
from checkerd.process.spawn import CRLF_PROBLEM

# Not the variable that ssh itself has, or on a loopback target the shared connection would count as the command's.
_CALL_VARIABLE = "CHECKERD_REMOTE_CALL"
FILTER_WAIT = 60
# The command's processes: those of its session, with its call in their environment or `known`, and their descendants.
# The script's own are below `shell` but not below `runner`, or are the `asker` and its children.
# The session counts only while `shell` lives, and if it or the login shell above it began that session.
FAMILY = r"""
BEGIN { split(known, pids); for (n in pids) { marked[pids[n]]; leader[pids[n]] } }
/^\/proc\// { split($0, path, "/"); marked[path[3]]; next }
{ pid = $1; sub(/.*\) /, ""); if ($1 != "Z") { parent[pid] = $2; session[pid] = $4 } }
END {
    own = (shell in parent) ? session[shell] + 0 : 0
    if (own <= 1 || (own != shell && own != parent[shell])) own = -1
    for (pid in parent) {
        found = 0
        for (up = pid; up != runner && up != shell && up != own && up != asker && (up in parent); up = parent[up])
            if ((up in marked) || session[up] == own || (session[up] in leader)) found = 1
        if (found && up != asker && up != shell) print pid
    }
}
"""
# `stop` keeps the pids that it has found, since a child of sudo has nothing else to be known by once sudo has gone.
# It reports those that outlive SIGKILL on descriptor 5, and returns when they have ended.
_STOPPING = r"""
checkerd_family() {{
    {{ [ -z "$1" ] || grep -lF "$1" /proc/[0-9]*/environ; cat /proc/[0-9]*/stat; }} |
        awk -v shell=$$ -v runner="$checkerd_runner" -v asker="$asker" -v known="$(echo $2)" {family}
}}
checkerd_stop() {{
    trap '' TERM HUP USR1
    read -r asker _ </proc/self/stat || return
    waited=0 pids=
    while pids=$(checkerd_family "$1" "$pids") && [ -n "$pids" ]; do
        [ $waited -gt 0 ] || {{ kill -TERM $pids; kill -CONT $pids; }}
        patience={out_of_reach_tenths}
        [ $waited -lt {tenths} ] || for pid in $pids; do kill -KILL $pid && patience={sigkill_tenths}; done
        [ $waited -lt $(({tenths} + patience)) ] || break
        sleep 0.1 || {{ sleep 1; waited=$((waited + 9)); }}
        waited=$((waited + 1))
    done
    count=0
    for pid in $pids; do
        [ $((count += 1)) -gt {named} ] || {{ read -r name </proc/$pid/comm; echo "{token}:alive $pid ($name)" >&5; }}
    done
    [ $count = 0 ] || echo {token}:stuck $count $checkerd_status >&5
    while [ -n "$pids" ]; do sleep 1; pids=$(checkerd_family "" "$pids"); done
}}
"""
# As in output_filter_processes.py. While a started daemon keeps their input open, they get only a moment.
_FILTERS = r"""
checkerd_is_filter() {{
    [ -p /proc/$1/fd/0 ] && read -r stat </proc/$1/stat || return
    set -- $1 ${{stat##*) }}
    [ $5 = $session ] || return
    [ $((${{32}} & {background})) != {background} ] || ! readlink /proc/$1/fd/0 | grep -q ^pipe:
}}
checkerd_wait_for_filters() {{
    read -r asker _ _ _ _ session _ </proc/self/stat || return
    waited=0 fed=0
    while [ $((waited += 1)) -le {filter_tenths} ] && [ $fed -lt {endless_tenths} ]; do
        filters= others= was_fed=$fed fed=0
        for pid in $(checkerd_family {mark}); do
            if checkerd_is_filter $pid; then filters="$filters $pid"; else others="$others /proc/$pid/fd/*"; fi
        done
        [ -n "$filters" ] || break
        for file in $others; do
            for pid in $filters; do [ $file -ef /proc/$pid/fd/0 ] && fed=$((was_fed + 1)); done
        done
        sleep 0.1 || {{ sleep 1; waited=$((waited + 9)); }}
    done
}}
"""
# One compound command, so none of it runs unless all of it arrived. While the command runs, the end of standard
# input means "stop", which also covers a supervisor that is killed. After a failure, what is left in the session is
# stopped too. After the command, a line there means that its output is still open: the script then waits for filters,
# and leaves. The output goes through `cat`, so that what stays has a reader when the connection has gone.
# Those pipes are redirected with `exec`, since otherwise the shell keeps copies that would hold them open.
_SCRIPT = (
    r"""{{
cd {workdir} || {{ echo {token}:refused >&2; exit 1; }}
exec 3<&0 </dev/null 6>&1 7>&2
trap '' TERM"""
    + _STOPPING
    + _FILTERS
    + r"""
checkerd_explain() {{
    {search_path}path=$(command -v -- {program}) && read -r line <"$path" || return
    case $line in '#!'*'{carriage_return}') printf 'the #! line of %s %s\n' "$path" {crlf_problem} >&5 ;; esac
}}
checkerd_run() {{
    trap : TERM
    {{ read -r checkerd_runner _ </proc/self/stat; }} 2>/dev/null
    (
        read -r _ <&3
        checkerd_stop {mark} || {{ kill -TERM 0; sleep {seconds}; kill -KILL 0; }}
    ) 5>&2 >/dev/null 2>&1 &
    checkerd_watcher=$!
    {feed}(export {variables}; exec {argv}) 3<&- 6>&- 7>&-
    checkerd_status=$?
    case $checkerd_status in 126|127) (checkerd_explain) 5>&2 2>/dev/null ;; esac
    {{ case $checkerd_status in {accepted}) ;; *) (checkerd_wait_for_filters) ;; esac; }} >/dev/null 2>&1
    {{ kill -USR1 $checkerd_watcher; wait $checkerd_watcher; }} 2>/dev/null
    case $checkerd_status in {accepted}) ;; *) (checkerd_stop "") 5>&2 >/dev/null 2>&1 ;; esac
    echo {token}:$checkerd_status
    echo {token}:$checkerd_status >&2
    (
        exec >/dev/null 2>&1
        read -r _ <&3 || exit
        checkerd_wait_for_filters
        echo {token}:settled >&6
        echo {token}:settled >&7
        kill -PIPE $$
    ) &
}}
checkerd_relay() {{
    exec 3<&- 4>&- 6>&- 7>&- 2>/dev/null
    trap '' HUP INT QUIT
    cat || exec cat >/dev/null
}}
(
    exec 4>&1
    (exec 2>&1 >&4 4>&-; (checkerd_run) || kill -PIPE $$) | (exec >&2; checkerd_relay)
) | checkerd_relay
exit 0
}}
"""
)


def token_of(spec: CommandSpec) -> str:
    """Returns the text at the start of each line that the script adds to the command's output."""
    return f"checkerd-{spec['id']}"


def greeting(spec: CommandSpec) -> str:
    return f"echo {token_of(spec)}:ready; echo {token_of(spec)}:ready >&2\n"


def script(spec: CommandSpec) -> str:
    variables = {**spec["env"], _CALL_VARIABLE: spec["id"]}
    workdir = spec["workdir"] or "."
    return _SCRIPT.format(
        token=token_of(spec),
        workdir=quote(workdir if workdir.startswith("/") else f"./{workdir}"),
        seconds=math.ceil(spec["kill_after"]),
        tenths=math.ceil(spec["kill_after"] * 10),
        sigkill_tenths=round(SIGKILL_WAIT * 10),
        out_of_reach_tenths=round(OUT_OF_REACH_WAIT * 10),
        named=NAMED_SURVIVORS,
        background=BACKGROUND_MASK,
        filter_tenths=FILTER_WAIT * 20,  # the near end gives up first, so that it knows the output is cut
        endless_tenths=round(WITH_INPUT_OPEN.without_reading * 10),
        search_path=f"PATH={quote(variables['PATH'])}; " if "PATH" in variables else "",
        program=quote("".join(spec["argv"][:1])),
        carriage_return="\r",
        crlf_problem=quote(CRLF_PROBLEM),
        mark=f"{_CALL_VARIABLE}={spec['id']}",
        accepted="|".join(map(str, spec.get("exit_codes", [0]))),
        family=quote(FAMILY),
        feed=f"printf %s {quote(spec['stdin'])} 2>/dev/null 3<&- | " if "stdin" in spec else "",
        variables=join(f"{name}={value}" for name, value in variables.items()),
        argv=join(spec["argv"]),
    )

"""Delivers a report from the wrapper itself, and prints it if it reaches nobody."""

import os
import socket
import sys
from contextlib import suppress

import msgspec

from checkerd.api.report import Report
from checkerd.base.errors import Refused
from checkerd.base.status import FAILED
from checkerd.config.settings import load_settings
from checkerd.language.expressions.template import Template
from checkerd.language.notifiers import Mail, Notifier, Zabbix, read_addresses
from checkerd.notify.events import AlertState, notices_for, write_notice
from checkerd.notify.notice import DeliveryError, Notice
from checkerd.notify.sender import Sender
from checkerd.notify.wrapped import task_event_of
from checkerd.wrap.options import Options
from checkerd.wrap.state_file import JobState, StateFile
from checkerd.wrap.warnings import tolerating


class WrapperNotifier:
    """Notifies those that the options name, and with `with_config` the config's, for when no daemon has done so."""

    def __init__(self, options: Options, user: str, *, with_config: bool) -> None:
        self._user = user
        self._node = os.environ.get("HOSTNAME") or socket.gethostname()
        self._is_new_miss = False
        self._undelivered: list[str] = []
        self._notifiers: dict[str, Notifier] = {}
        self._is_incomplete = True
        with tolerating("use every notifier"):
            self._add_own(options)
            if with_config and (options.notify or not options.mail):
                self._add_from_config(options)
            self._is_incomplete = False

    def choose(self, report: Report, state: StateFile[JobState]) -> dict[str, Notice]:
        """Returns the notices to send, by notifier, and saves them as sent."""
        alerts = msgspec.convert(state.content.get("alerts", {}), AlertState)
        self._is_new_miss = report["missed_because"] not in (None, alerts.missed_because)
        notices = notices_for(task_event_of(report, self._user, self._node), self._notifiers, alerts)
        state.content["alerts"] = msgspec.to_builtins(alerts)
        state.save()
        return notices

    def deliver(self, report: Report, notices: dict[str, Notice], daemon_events: list[str]) -> None:
        sender, results = Sender(), {}
        self._undelivered = list(notices)
        for name, notice in notices.items():
            notice.output = report["output"]
            with tolerating(f"notify {name}"):
                results[name] = sender.send(self._notifiers[name].destination, notice)
        sender.dismiss()
        for name, result in results.items():
            with tolerating(f"notify {name}"):
                if problem := result.result().problem:
                    raise DeliveryError(problem)
                self._undelivered.remove(name)
        event = "missed" if self._is_new_miss else "failure" if report["status"] in FAILED else None
        heard = {*daemon_events, *(each for notifier in self._notifiers.values() for each in notifier.reported_events)}
        if event and (self._is_incomplete or self._undelivered or event not in heard):
            self._print(event, report)

    def forget_undelivered(self, state: StateFile[JobState]) -> None:
        """Takes back what `choose` saved of undelivered notices, or `remind` would keep their notifiers quiet."""
        if self._undelivered:
            with state:
                for name in self._undelivered:
                    state.content.get("alerts", {}).get("alerted_at", {}).pop(name, None)
                state.save()

    def _print(self, event: str, report: Report) -> None:
        notice = write_notice(event, task_event_of(report, self._user, self._node), Notifier())
        notice.output = report["output"]
        with suppress(OSError, AttributeError):  # stdout may be closed
            sys.stdout.buffer.write(f"{notice.subject}\n\n{notice.text()}\n".encode())
            sys.stdout.flush()

    def _add_own(self, options: Options) -> None:
        if options.zabbix_item:
            zabbix = Zabbix(item=Template([options.zabbix_item]), host=self._node)
            self._notifiers["Zabbix"] = Notifier(zabbix=zabbix)
        if options.mail:
            mail = Mail(to=read_addresses(options.mail))
            # As the bash wrapper did: a job that is well again stays silent.
            self._notifiers["by mail"] = Notifier(mail=mail, on=("failure", "missed"))

    def _add_from_config(self, options: Options) -> None:
        settings = load_settings(options.config)
        self._node = settings.node.name or self._node
        wanted = options.notify or settings.defaults.config.notify
        for number, each in enumerate(wanted):
            if notifier := settings.notifiers.get(each) if isinstance(each, str) else each:
                self._notifiers[f"'{each}'" if isinstance(each, str) else f"{notifier.kind} {number + 1}"] = notifier
        if unknown := [name for name in options.notify if name not in settings.notifiers]:
            raise Refused(f"{settings.path} has no notifier '{unknown[0]}'")

"""Defines `metric`, which publishes a gauge."""

from checkerd.commands.kind import Call, Immediate
from checkerd.language.values import Json, to_text
from checkerd.metrics.exposition import label_text


class Metric(Immediate):
    def line(self, call: Call) -> str:
        gauge = call.arguments
        return f"metric {gauge['name']}{{{label_text(gauge['labels'])}}} {to_text(gauge['value'])}"

    def gauge(self, call: Call) -> Json:
        return call.arguments

"""Defines `http`, which makes a web request."""

import re
from urllib.parse import unquote

from checkerd.commands.kind import LONGEST_LABEL, Call, Supervised
from checkerd.config.settings import Settings
from checkerd.language.values import BEFORE_SHORTENING, shorten
from checkerd.process.protocol import CommandSpec


class Http(Supervised):
    makes_request = True

    def line(self, call: Call) -> str:
        return f"{call.arguments['method']} {call.arguments['url']}"

    def label(self, call: Call) -> str:
        # Masked first, since a secret URL could not be found once its login is gone.
        url = re.sub("//[^/?#]*@", "//", BEFORE_SHORTENING.get()(call.arguments["url"]), count=1)
        return shorten(f"{call.arguments['method']} {url}", LONGEST_LABEL)

    def shown(self, call: Call, settings: Settings) -> str:
        # A template that is still unfilled has been escaped with the rest of the query.
        return re.sub("%7B%7B.*?%7D%7D", lambda template: unquote(template[0]), self.line(call))

    def fill_spec(self, spec: CommandSpec, call: Call, settings: Settings) -> None:
        spec["request"] = call.arguments

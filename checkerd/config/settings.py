"""Reads all of checkerd.yaml."""

import ipaddress
from typing import Annotated, Any, Literal, get_args

import msgspec
from yaml import Node, SequenceNode

from checkerd.config.document import ConfigDocument
from checkerd.config.places import Places, config_path, config_source, default_places
from checkerd.config.web import WebSection
from checkerd.language.config import Config
from checkerd.language.loader import Defaults
from checkerd.language.notifiers import Notifier
from checkerd.language.reader import Reader
from checkerd.language.scalars import read_duration
from checkerd.language.variables import Variable, declare_variables
from checkerd.language.words import split_words
from checkerd.language.yaml_file import shapes
from checkerd.language.yaml_file.forms import DURATION, TEXT, ListOf, MapOf, takes
from checkerd.language.yaml_file.shapes import Section

SchedulerChoice = Literal["auto", "systemd", "internal"]
_SHORTEST_KEY = 32


class SettingsReader(ConfigDocument, Reader):
    pass


@takes(ListOf(TEXT))
def _program(document: ConfigDocument, node: Node) -> tuple[str, ...]:
    """Reads a list of words, or one text to split."""
    is_list = isinstance(node, SequenceNode)
    shape = shapes.list_of(shapes.text) if is_list else shapes.parsed(lambda text: tuple(split_words(text)))
    words = shape(document, node)
    if not words:
        document.reject(node, "the program is missing; write [program, argument, …]")
    return (document.resolve_path(node, words[0]) if "/" in words[0] else words[0], *words[1:])


def _address(text: str) -> str:
    try:
        return str(ipaddress.ip_interface(text).ip)
    except ValueError:
        raise ValueError(f"'{text}' is not an IP address; write one like 192.0.2.10") from None


def _database(text: str) -> str:
    if not text.startswith(("postgresql://", "postgres://")):
        raise ValueError("this is not a PostgreSQL URL; write one like postgresql://checkerd@db.example.com/checkerd")
    return text


def _key(text: str) -> str:
    if len(text.strip()) < _SHORTEST_KEY:
        raise ValueError(f"the key needs {_SHORTEST_KEY} characters or more; make one with: openssl rand -hex 32")
    return text.strip()


def _silence(text: str) -> float:
    if not 1 <= (seconds := read_duration(text)) <= 3600:
        raise ValueError("silent-after must be from 1s to 1h")
    return seconds


@takes(MapOf(Notifier.read))
def _notifiers(reader: Reader, node: Node) -> dict[str, Notifier]:
    reader.notifiers = list(reader.pairs(node))
    return shapes.map_of(Notifier.read)(reader, node)


class NodeSection(Section, frozen=True, kw_only=True):
    name: Annotated[str | None, shapes.text] = None
    """This node's name, for run-on-node."""
    uuid: Annotated[str | None, shapes.text] = None
    """This node's uuid, for run-on-node."""


class ClusterSection(Section, frozen=True, kw_only=True):
    vip: Annotated[str | None, shapes.parsed(_address)] = None
    """The cluster's virtual IP address, for run-on-vip."""
    database: Annotated[str | None, shapes.parsed(_database)] = None
    """The PostgreSQL database that the nodes share, as postgresql://user@host/name."""
    key: Annotated[str | None, shapes.parsed(_key)] = None
    """A random text, the same on every node, that lets secrets and retries go from one to another."""
    silent_after: Annotated[float, shapes.parsed(_silence, DURATION)] = 15.0
    """How long a node may go unheard before it counts as silent and its lease ends. The default is 15s."""


class SettingsFile(Section, frozen=True, kw_only=True):
    procedures_dir: Annotated[str | None, shapes.text] = None
    """The folder of procedures to watch."""
    state_dir: Annotated[str | None, shapes.text] = None
    """The folder for the database."""
    log_dir: Annotated[str | None, shapes.text] = None
    """The folder for runs' output."""
    runtime_dir: Annotated[str | None, shapes.text] = None
    """The folder for sockets and locks."""
    textfile_dir: Annotated[str | None, shapes.text] = None
    """The folder that node_exporter's textfile collector reads."""
    scheduler: Annotated[SchedulerChoice, shapes.one_of("scheduler", get_args(SchedulerChoice))] = "auto"
    """auto, the default, is systemd when started by systemd, else internal."""
    max_commands: Annotated[int, shapes.count] = 256
    """How many commands may run at once. The default is 256."""
    vars: Annotated[dict[str, Variable], declare_variables] = {}
    """Variables that every procedure sees."""
    notifiers: Annotated[dict[str, Notifier], _notifiers] = {}
    """Notifiers by name."""
    defaults: Annotated[dict[str, Any], Config.read_keys] = {}
    """Defaults for every procedure's config."""
    plugins: Annotated[dict[str, tuple[str, ...]], shapes.map_of(_program)] = {}
    """What the first word of an apicall stands for."""
    default_plugin: Annotated[tuple[str, ...], _program] = ()
    """The program that gets an apicall whose first word is not otherwise known."""
    node: Annotated[NodeSection, NodeSection.read] = NodeSection()
    """Which node this is."""
    cluster: Annotated[ClusterSection, ClusterSection.read] = ClusterSection()
    """The cluster that this node is part of."""
    web: Annotated[WebSection, WebSection.read] = WebSection()
    """The dashboard and its API."""


SETTINGS_KEYS = frozenset(name.replace("_", "-") for name in SettingsFile.__struct_fields__)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    places: Places
    scheduler: SchedulerChoice
    max_commands: int
    defaults: Defaults
    notifiers: dict[str, Notifier]
    plugins: dict[str, tuple[str, ...]]
    default_plugin: tuple[str, ...]
    node: NodeSection
    cluster: ClusterSection


def load_settings(option: str | None) -> Settings:
    """Returns the settings from `--config`, the environment or the usual place. Raises LoadError."""
    path, required = config_path(option)
    return read_settings(SettingsReader(path, config_source(path, required)))


def read_settings(reader: SettingsReader) -> Settings:
    """Returns the settings in the reader's file. Raises LoadError."""
    file, places = SettingsFile(), default_places()
    with reader.raising_problems():
        if reader.root:
            # The defaults last, since they may use the variables and notifiers.
            nodes = SettingsFile.nodes(reader, reader.root)
            given = dict(sorted(nodes.items(), key=lambda pair: pair[0] == "defaults"))
            file = SettingsFile(**SettingsFile.read_nodes(reader, reader.root, given))
            places = places._replace(**reader.folders())
    return Settings(
        path=reader.path,
        places=places,
        scheduler=file.scheduler,
        max_commands=file.max_commands,
        defaults=Defaults(Config(**file.defaults), file.vars, tuple(file.notifiers)),
        notifiers=file.notifiers,
        plugins=file.plugins,
        default_plugin=file.default_plugin,
        node=file.node,
        cluster=file.cluster,
    )

"""Reports what loads but is likely a mistake, as `file:line:column: warning: message` lines."""

from checkerd.config.settings import Settings, read_settings
from checkerd.language.loader import load_with
from checkerd.tools.authoring.command_lines import exposed_secrets, templates_in_code
from checkerd.tools.authoring.lint_reader import LintReader, SettingsLintReader
from checkerd.tools.authoring.numbers import ordered_values, respelt_numbers
from checkerd.tools.authoring.unused import unused_handlers, unused_keys, unused_variables
from checkerd.tools.authoring.waits import constant_conditions, endless_waits, inherited_retries


def procedure_warnings(path: str, source: bytes, settings: Settings) -> list[str]:
    """Raises LoadError."""
    reader = LintReader(path, source)
    procedure = load_with(reader, source, settings.defaults)
    own = {name: variable for name, variable in procedure.variables.items() if name not in procedure.shared}
    return reader.lines(
        [
            *inherited_retries(procedure),
            *endless_waits(procedure),
            *constant_conditions(procedure),
            *unused_keys(procedure),
            *exposed_secrets(procedure, settings),
            *templates_in_code(procedure, settings),
            *respelt_numbers(reader, own, ordered_values(procedure)),
            *unused_variables(procedure, reader, settings),
            *unused_handlers(procedure),
        ]
    )


def settings_warnings(path: str, source: bytes) -> list[str]:
    """Raises LoadError."""
    reader = SettingsLintReader(path, source)
    return reader.lines(respelt_numbers(reader, read_settings(reader).defaults.variables))

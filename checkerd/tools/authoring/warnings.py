"""What loads but bites, as `file:line:column: warning: message` lines."""

from checkerd.config.settings import Settings, read_settings
from checkerd.language.loader import load_with
from checkerd.tools.authoring.command_lines import exposed_secrets, templates_in_code
from checkerd.tools.authoring.idle_keys import idle_keys
from checkerd.tools.authoring.numbers import ordered_values, respelt_numbers
from checkerd.tools.authoring.survey import SettingsSurvey, Survey
from checkerd.tools.authoring.unused import unused_handlers, unused_variables
from checkerd.tools.authoring.waits import endless_waits, idle_conditions, inherited_retries


def procedure_warnings(path: str, source: bytes, settings: Settings) -> list[str]:
    """Raises LoadError."""
    survey = Survey(path, source)
    procedure = load_with(survey, source, settings.defaults)
    own = {name: variable for name, variable in procedure.variables.items() if name not in procedure.shared}
    return survey.lines(
        [
            *inherited_retries(procedure),
            *endless_waits(procedure),
            *idle_conditions(procedure),
            *idle_keys(procedure),
            *exposed_secrets(procedure, settings),
            *templates_in_code(procedure, settings),
            *respelt_numbers(survey, own, ordered_values(procedure)),
            *unused_variables(procedure, survey, settings),
            *unused_handlers(procedure),
        ]
    )


def settings_warnings(path: str, source: bytes) -> list[str]:
    """Raises LoadError."""
    survey = SettingsSurvey(path, source)
    return survey.lines(respelt_numbers(survey, read_settings(survey).defaults.variables))

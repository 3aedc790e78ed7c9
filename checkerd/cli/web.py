"""Carries out `checker web`, with its logins and its tokens."""

from msgspec.structs import replace

from checkerd.api.options import Request
from checkerd.base.errors import Refused
from checkerd.base.times import iso_time
from checkerd.base.users import person_asking
from checkerd.cli.terminal import complain, local_time, print_json, print_table
from checkerd.config.web import load_web_settings, read_listen
from checkerd.web.keys import LINK_LIFETIME, Key, Keys
from checkerd.web.listening import ServerFile, base_url, become_service_user, listen


def serve(request: Request, address: str | None, with_link: bool) -> None:
    settings, who = load_web_settings(request.config), person_asking()
    if address:
        try:
            settings = replace(settings, web=replace(settings.web, listen=read_listen(address)))
        except ValueError as error:
            raise Refused(str(error)) from None
    keys = Keys(settings.keys_dir)
    server_file = ServerFile(settings.keys_dir)
    if running_at := server_file.other_server():
        if address or not with_link:
            raise Refused(f"the dashboard is already running, at {running_at}; stop that one first")
        print(f"The dashboard is already running. {_invitation(running_at, keys, who)}")
        return
    # All is loaded first, since the service's user may not be able to read where checkerd is installed.
    from checkerd.web.app import make_server

    listener = listen(*settings.web.listen)
    port = listener.getsockname()[1]
    url = base_url(settings.web, port)
    server = make_server(settings, keys, listener)
    server_file.announce(url)
    for warning in become_service_user(settings, listener):
        complain(warning, "warning")
    mode = "with actions" if settings.web.actions else "read-only"
    invitation = _invitation(url, keys, who) if with_link else "To log in, run 'checker web login'."
    print(f"Serving the dashboard on {listener.getsockname()[0]} port {port}, {mode}. {invitation}", flush=True)
    server.run([listener])


def print_link(request: Request) -> None:
    settings = load_web_settings(request.config)
    keys = Keys(settings.keys_dir)
    if not (url := ServerFile(settings.keys_dir).other_server()):
        complain("the dashboard is not running; start it with 'systemctl start checkerd-web'", "warning")
    link = _link(url or base_url(settings.web, settings.web.listen[1]), keys, person_asking())
    print_json({"url": link}) if request.as_json else print(link)


def log_out(request: Request, user: str | None) -> None:
    who = user or person_asking()
    count = _keys(request).revoke(lambda key: key.kind != "token" and key.who == who)
    print_json({"ended": count}) if request.as_json else print(f"sessions and links of {who} ended: {count}")


def create_token(
    request: Request, name: str, procedures: tuple[str, ...], read_only: bool, lifetime: float | None
) -> None:
    keys = _keys(request)
    if not (name.isprintable() and 0 < len(name) <= 100):
        raise Refused("a token's name is one short line of text, such as 'deploy'")
    if any(key.name == name for key in keys.tokens()):
        raise Refused(f"there is already a token '{name}'; revoke it, or choose another name")
    key = Key("token", person_asking(), name, procedures, read_only)
    secret = keys.issue(key, lifetime)
    print_json({"name": key.name, "token": secret}) if request.as_json else print(secret)


def list_tokens(request: Request) -> None:
    tokens = _keys(request).tokens()
    rows = [
        {
            "name": key.name,
            "made_by": key.who,
            "procedures": key.procedures,
            "read_only": key.read_only,
            "expires_at": iso_time(key.expires),
        }
        for key in tokens
    ]
    if request.as_json:
        print_json(rows)
    else:
        print_table(("NAME", "MADE BY", "MAY", "EXPIRES", "PROCEDURES"), map(_token_row, tokens))


def _token_row(key: Key) -> tuple[str, ...]:
    may = "read" if key.read_only else "act"
    return key.name, key.who, may, local_time(iso_time(key.expires)), ", ".join(key.procedures) or "all"


def revoke_token(request: Request, name: str) -> None:
    if not _keys(request).revoke(lambda key: key.kind == "token" and key.name == name):
        raise Refused(f"there is no token '{name}'; see 'checker web token list'")
    print_json({"revoked": name}) if request.as_json else print(f"revoked '{name}'")


def _keys(request: Request) -> Keys:
    return Keys(load_web_settings(request.config).keys_dir)


def _link(url: str, keys: Keys, who: str) -> str:
    return f"{url}/login?code={keys.issue(Key('link', who), LINK_LIFETIME)}"


def _invitation(url: str, keys: Keys, who: str) -> str:
    return f"This link logs one browser in, within {LINK_LIFETIME // 60} minutes:\n{_link(url, keys, who)}"

"""Tells apart scripts that would get one name. The first to run keeps it, and each other one gets a suffix."""

import os
import re
from _blake2 import blake2b
from contextlib import suppress

from checkerd.process.spawn import interpreter_line
from checkerd.wrap.options import Options
from checkerd.wrap.state_file import StateFile

_WORDS_TRIED = 16
_SHELLS = ("sh", "ash", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "fish", "pwsh")
_INTERPRETERS = (*_SHELLS, "python", "pypy", "perl", "php", "ruby", "node", "deno", "bun", "java", "lua", "Rscript")


def distinct_name(options: Options, folder: str) -> str:
    """Returns the name that this command's script has for good. `folder` keeps which script has which."""
    if options.name_is_chosen or not (script := _script_of(options)):
        return options.name
    with StateFile(folder, f"scripts/{options.name}", dict[str, str]()) as state:  # no job's name has a slash
        known = dict(state.content)
        name = _claim(options.name, _through_current(_absolute(script)), state.content)
        if state.content != known:
            state.save(sync=True)
    return name


def _claim(plain: str, path: str, scripts: dict[str, str]) -> str:
    """Returns the name that the script at `path` has in `scripts`, which it brings up to date."""
    for same in (str, _without_release, _resolved):
        for name, known in scripts.items():
            if same(known) == same(path):
                # A path through a link, such as `current`, will still be right after the next deploy.
                if known != path and (same is _without_release or os.path.realpath(known) == known):
                    scripts[name] = path
                return name
    name = _unused_name(plain, path, scripts)
    if os.path.isfile(path):  # a mistyped path takes no name from a script that works
        moved = [name for name, known in scripts.items() if _is_gone(known)]
        name = max(moved, key=lambda name: _common_ending(scripts[name], path), default=name)
        scripts[name] = path
    return name


def _script_of(options: Options) -> str | None:
    """Returns the file that the command runs, unless the default name already pins it down."""
    program, *arguments = options.command[:_WORDS_TRIED]
    if options.template_script:
        return options.template_script
    if not arguments:
        return program if "/" in program else _on_path(program)
    # The name has a hash of the words, so only the working folder or PATH can give them a second meaning.
    is_interpreted = _is_interpreter(program)
    if "/" in program and not os.path.isabs(program) and not is_interpreted:
        return program
    for argument in filter(str.strip, arguments):
        word = argument if os.path.isfile(argument) else argument.split()[0]  # as in sh -c './job >log'
        if _is_interpreter(word):
            is_interpreted = True
        elif os.path.isfile(word) and (is_interpreted or interpreter_line(word)):
            return None if os.path.isabs(word) else word
    return path if "/" not in program and (path := _on_path(program)) and interpreter_line(path) else None


def _is_interpreter(word: str) -> bool:
    return os.path.basename(word).rstrip("0123456789.") in _INTERPRETERS


def _absolute(path: str) -> str:
    """Returns the path as its user knows it, with no link resolved that need not be."""
    if not os.path.isabs(path):
        folder = os.getcwd()
        with suppress(KeyError, OSError):
            if os.path.isabs(os.environ["PWD"]) and os.path.samefile(os.environ["PWD"], folder):
                folder = os.environ["PWD"]
        path = f"{folder}/{path}"
    above, up, below = path.rpartition("/../")
    return os.path.normpath(f"{os.path.realpath(above + up)}/{below}" if up else path).replace("//", "/")


def _through_current(path: str) -> str:
    """Returns the path by way of a `current` link that leads to it, since that stays the same after a deploy."""
    folder = path
    while folder := folder.rpartition("/")[0]:
        if os.path.islink(link := f"{folder}/current"):
            release, real = os.path.realpath(link), os.path.realpath(folder) + path.removeprefix(folder)
            if real.startswith(f"{release}/"):
                return link + real.removeprefix(release)
    return path


def _on_path(program: str) -> str | None:
    paths = (os.path.join(folder, program) for folder in os.get_exec_path())
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def _without_release(path: str) -> str:
    """Returns the path without its version, for which deploy tools make a numbered folder under `releases`."""
    return re.sub(r"/releases/[^/]*[0-9][^/]*/", "/releases/*/", path)


def _resolved(path: str) -> str:
    return _without_release(os.path.realpath(path))


def _is_gone(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _common_ending(one: str, other: str) -> int:
    return len(os.path.commonpath([one[::-1], other[::-1]]))


def _unused_name(plain: str, path: str, scripts: dict[str, str]) -> str:
    name, seed = plain, os.fsencode(path)
    while name in scripts:
        seed = blake2b(seed, digest_size=4).digest()
        name = f"{plain.encode()[:190].decode(errors='ignore')}-{seed.hex()}"
    return name

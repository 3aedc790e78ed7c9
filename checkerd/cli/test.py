"""Carries out `checker test`."""

import os
import textwrap
from collections.abc import Iterator

import msgspec

from checkerd.api.options import Request
from checkerd.base.errors import Refused
from checkerd.base.times import show_duration
from checkerd.cli.terminal import complain, harmless, print_json, styled
from checkerd.config.settings import load_settings
from checkerd.language.loader import procedure_name
from checkerd.language.yaml_file.document import LoadError, read_source
from checkerd.tools.testing.cases import is_test_file, load_tests, test_path_of
from checkerd.tools.testing.junit import junit_xml
from checkerd.tools.testing.session import CaseResult, Session

_COLOURS = {"- ": "red", "+ ": "green"}


def run_tests(request: Request, paths: tuple[str, ...], match: str | None, junit: str | None, strict: bool) -> int:
    settings = load_settings(request.config)
    files = list(dict.fromkeys(file for path in paths for file in _files_in(path)))
    session, load_errors = Session(settings), {}
    for path in filter(is_test_file, files):
        try:
            suite = load_tests(path, read_source(path), settings.defaults)
        except LoadError as error:
            load_errors[path] = str(error)
            complain(str(error))
            continue
        for result in session.run(suite, match or ""):
            if not request.as_json:
                _show(result)
    if not session.results and not load_errors:
        if any(map(is_test_file, files)):
            raise Refused(f"no test has '{match}' in its name; run without -k to see the names")
        raise Refused(f"there are no tests in {', '.join(paths)}; {_advice('NAME.test.yaml', 'NAME.yaml')}")
    if junit:
        _write(junit, junit_xml(session.results, load_errors))
    untested = [file for file in files if not (match or load_errors or is_test_file(file) or session.has_tested(file))]
    unreached, unused = ([], []) if match else (list(session.unreached()), session.unused_answers())
    failed = sum(bool(result.failures) for result in session.results)
    if request.as_json:
        report = {
            "tests": session.results,
            "unreached": unreached,
            "unused": unused,
            "untested": untested,
            "load_errors": load_errors,
        }
        print_json(msgspec.to_builtins(report))
    else:
        for left in unreached:
            parts = [*(f"step '{name}'" for name in left.steps), *(f"handler '{name}'" for name in left.handlers)]
            print(styled(harmless(f"{left.path}: no test reaches {', '.join(parts)}"), fg="yellow"))
        for each in unused:
            which = f"'{each.command}'" + (f" after the first {each.taken} of {each.given}" if each.taken else "")
            print(styled(harmless(f"{each.path}: no call takes the answers of {which}"), fg="yellow"))
        for file in untested:
            print(styled(harmless(f"{file}: has no test"), fg="yellow"))
        unloaded = f", {len(load_errors)} not loaded" if load_errors else ""
        print(f"{len(session.results) - failed} passed, {failed} failed{unloaded}")
    has_gaps = strict and bool(unreached or unused or untested)
    return 2 if load_errors else 1 if failed or has_gaps else 0


def _files_in(path: str) -> Iterator[str]:
    """Yields the test files at a path, and the procedures of a folder."""
    if not os.path.exists(path):
        raise Refused(f"{path}: there is no such file or folder")
    if not os.path.isdir(path):
        if not os.path.exists(tests := path if is_test_file(path) else test_path_of(path)):
            raise Refused(f"{path} has no test; {_advice(tests, path)}")
        yield os.path.normpath(tests)
        return
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        for name in sorted(names):
            is_procedure = folder == path and procedure_name(name) not in (None, "checkerd")
            if (is_procedure or is_test_file(name)) and os.path.isfile(file := os.path.join(folder, name)):
                yield os.path.normpath(file)


def _advice(tests: str, procedure: str) -> str:
    return f"write {tests}, or record a real run with 'checker run {procedure} --record'"


def _show(result: CaseResult) -> None:
    verdict = styled("FAIL", fg="red", bold=True) if result.failures else styled("ok  ", fg="green")
    took = styled(f"  ({show_duration(result.virtual_seconds)})", dim=True) if result.virtual_seconds else ""
    print(f"{verdict} {harmless(f'{result.path}: {result.name}')}{took}", flush=bool(result.failures))
    for failure in result.failures:
        first, *rest = harmless(failure).split("\n")
        lines = [first, *(f"  {styled(line, fg=_COLOURS.get(line[:2]))}" for line in rest)]
        print(textwrap.indent("\n".join(lines), " " * 5))


def _write(path: str, data: bytes) -> None:
    try:
        with open(path, "wb") as file:
            file.write(data)
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from None

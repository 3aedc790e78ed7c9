"""Writes results as JUnit XML."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, tostring

from checkerd.tools.testing.session import CaseResult

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(results: Sequence[CaseResult], load_errors: Mapping[str, str]) -> bytes:
    root = Element("testsuites", _counts(results, len(load_errors)))
    for path, group in groupby(results, key=lambda result: result.path):
        cases = list(group)
        suite = SubElement(root, "testsuite", {"name": path} | _counts(cases, 0))
        for result in cases:
            case = SubElement(suite, "testcase", classname=path, name=result.name, time=f"{result.seconds:.4f}")
            if result.failures:
                SubElement(case, "failure", message=result.failures[0].split("\n")[0]).text = "\n".join(result.failures)
    for path, error in load_errors.items():
        suite = SubElement(root, "testsuite", {"name": path} | _counts([], 1))
        case = SubElement(suite, "testcase", classname=path, name="loads", time="0")
        SubElement(case, "error", message=error.split("\n")[0]).text = error
    return _NOT_IN_XML.sub("\ufffd", f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n').encode()


def _counts(results: Sequence[CaseResult], errors: int) -> dict[str, str]:
    return {
        "tests": str(len(results) + errors),
        "failures": str(sum(bool(result.failures) for result in results)),
        "errors": str(errors),
        "time": f"{sum(result.seconds for result in results):.4f}",
    }

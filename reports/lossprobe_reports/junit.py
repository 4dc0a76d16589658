"""JUnit XML: a test case for each result, failed as the gate failed it."""

from xml.etree import ElementTree

from lossprobe_reports import terminal
from lossprobe_reports.model import Run
from lossprobe_reports.wording import function_text, printable


def render(run: Run) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name="lossprobe",
        tests=str(len(run.results) + len(run.skipped) + len(run.errors)),
        failures=str(sum(bool(each.failures) for each in run.results)),
        errors=str(len(run.errors)),
        skipped=str(len(run.skipped)),
    )

    def case(candidate: str, *name: str | None) -> ElementTree.Element:
        title = " ".join(filter(None, name)) or "load"
        return ElementTree.SubElement(
            suite, "testcase", classname=printable(candidate), name=printable(title)
        )

    for result in run.results:
        element = case(result.candidate, function_text(result), result.dtype, result.quantity)
        if result.failures:
            element = ElementTree.SubElement(
                element, "failure", type=result.verdict, message=printable(result.failures[0])
            )
        else:
            element = ElementTree.SubElement(element, "system-out")
        lines = (line for each in result.findings for line in terminal.finding_lines(each, result))
        element.text = "\n".join([result.verdict, *map(printable, result.failures), *lines])
    for tag, omissions in (("skipped", run.skipped), ("error", run.errors)):
        for each in omissions:
            ElementTree.SubElement(
                case(each.candidate, each.dtype, each.quantity), tag, message=printable(each.reason)
            )
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'

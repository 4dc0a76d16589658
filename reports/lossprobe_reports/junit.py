"""JUnit XML: a test case for each result, failed as the gate failed it."""

from collections import Counter
from xml.etree import ElementTree

from lossprobe_reports import terminal
from lossprobe_reports.model import Run
from lossprobe_reports.wording import function_text, printable


def render(run: Run) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="lossprobe")
    seen = Counter[str]()

    def case(candidate: str, *parts: str | None) -> ElementTree.Element:
        """Of two cases with one name, GitLab counts only the first."""
        name = printable(" ".join(filter(None, (candidate, *parts))))
        seen[name] += 1
        name += f" #{seen[name]}" * (seen[name] > 1)
        return ElementTree.SubElement(suite, "testcase", classname=printable(candidate), name=name)

    for result in run.results:
        element = case(result.candidate, function_text(result), result.dtype, result.quantity)
        if reasons := result.failures or result.untested:
            tag = "failure" if result.failures else "error"
            element = ElementTree.SubElement(
                element, tag, type=result.verdict, message=printable(reasons[0])
            )
        else:
            element = ElementTree.SubElement(element, "system-out")
        lines = (
            line for finding in result.findings for line in terminal.finding_lines(finding, result)
        )
        element.text = "\n".join([result.verdict, *map(printable, reasons), *lines])
    for lapse in run.lapses:
        ElementTree.SubElement(case("baseline", lapse), "failure", message=printable(lapse))
    for tag, omissions in (("skipped", run.skipped), ("error", run.errors)):
        for omission in omissions:
            ElementTree.SubElement(
                case(omission.candidate, omission.dtype, omission.quantity),
                tag,
                message=printable(omission.reason),
            )
    counted = {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in counted.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'

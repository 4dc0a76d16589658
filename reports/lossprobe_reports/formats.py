"""The table of output formats: a file's extension, and the module whose `render` writes it."""

from importlib import import_module

from lossprobe_reports.model import Run

FORMATS = {
    ".json": "json",
    ".html": "html",
    ".md": "markdown",
    ".csv": "csv",
    ".xml": "junit",
    ".sarif": "sarif",
    ".py": "regression",
}


def render(run: Run, extension: str) -> str:
    text: str = import_module(f"lossprobe_reports.{FORMATS[extension.lower()]}").render(run)
    return text

"""`list`."""

import click

from lossprobe.catalog.candidates import BUILT_INS, LIBRARY_PACKAGES
from lossprobe.catalog.functions import FUNCTIONS


@click.command("list")
def list_() -> None:
    """Show the functions, built-in candidates, libraries and plugins."""
    from lossprobe.calling.registry import entry_points, is_installed

    sections = {
        "Functions (--function), each with a naive and a stable built-in": {
            name: "; --param ".join([function.summary, *(one.name for one in function.parameters)])
            for name, function in FUNCTIONS.items()
        },
        "Built-in candidates for bce-logits, with logit x and label z": BUILT_INS["bce-logits"],
        "Libraries": {
            name: "installed" if is_installed(name) else f"not installed: pip install '{package}'"
            for name, package in LIBRARY_PACKAGES.items()
        },
        "Plugins (entry point lossprobe.candidates)": {
            ascii(name)[1:-1]: ascii(point.value)[1:-1] for name, point in entry_points().items()
        },
    }
    formatter = click.HelpFormatter(width=100)
    for title, rows in sections.items():
        with formatter.section(title):
            formatter.write_dl(list(rows.items()) or [("none", "")])
    click.echo(formatter.getvalue(), nl=False)

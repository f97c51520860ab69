"""`pumice inspect`: the GPU code in a file."""

import json
from pathlib import Path

import click

from pumice.cli.output import print_lines


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
@click.option("--disassemble", is_flag=True, help="Print each kernel's instructions too.")
@click.option(
    "--kernel",
    "pattern",
    metavar="PATTERN",
    help="Only kernels whose name or symbol contains PATTERN, or matches it as a shell pattern.",
)
@click.option("--target", metavar="TARGET", help="Only the code for this target, such as gfx90a.")
@click.argument("file", type=click.Path(readable=False, path_type=Path))
def inspect(
    as_json: bool, disassemble: bool, pattern: str | None, target: str | None, file: Path
) -> int:
    """Show the targets and kernels in a program, library, bundle, code object or wheel."""
    from pumice.inspection import report
    from pumice.inspection.survey import MOST_LISTED, survey

    found = survey(file, pattern, target, disassemble)
    if as_json:
        click.echo(json.dumps(report.as_json(found)))
    else:
        print_lines(report.as_text(found))
    if not found.lists_kernels:
        hint = f"more than {MOST_LISTED} kernels are listed only with --kernel; '*' matches all"
        click.echo(f"pumice: {hint}", err=True)
    return 0

"""`pumice cache`: show the cache, or empty it."""

from typing import TYPE_CHECKING

import click

from pumice.errors import on_os_error

if TYPE_CHECKING:
    from pumice.cache import Entry


@click.group(invoke_without_command=True, subcommand_metavar="[show|clear]")
@click.pass_context
def cache(context: click.Context) -> None:
    """Show or clear the cache of translated kernels.

    PUMICE_CACHE_DIR moves it, and PUMICE_CACHE_SIZE (such as 500M or 10G) limits it.
    """
    if not context.invoked_subcommand:
        context.invoke(show)


@cache.command()
def show() -> None:
    """Print where the cache is, its size and its limit. This is the default."""
    from rich.filesize import decimal

    from pumice.cache import cache_directory, entries, size_limit

    limit = size_limit()
    click.echo(f"directory  {click.format_filename(cache_directory())}")
    click.echo(f"size       {_amount(entries(cache_directory()))}")
    click.echo(f"limit      {decimal(limit)}")


@cache.command()
def clear() -> None:
    """Remove every entry. Programs that are running come to no harm."""
    from pumice.cache import cache_directory, entries

    found = entries(cache_directory())
    for entry in found:
        with on_os_error(f"cannot remove {entry.path}"):
            entry.path.unlink(missing_ok=True)
    click.echo(f"Removed {_amount(found)}")


def _amount(found: list["Entry"]) -> str:
    from rich.filesize import decimal

    noun = "entry" if len(found) == 1 else "entries"
    return f"{decimal(sum(entry.size for entry in found))} in {len(found):,} {noun}"

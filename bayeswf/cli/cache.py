"""`bayeswf cache`."""

import click


@click.command("cache", short_help="Show or clear the cache.")
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@click.option("--clear", is_flag=True, help="The same as `bayeswf cache clear`.")
def command(action: str, clear: bool) -> None:
    """Show or clear the cache of fits and compiled code. BAYESWF_CACHE_DIR moves it."""
    from bayeswf.report import terminal
    from bayeswf.report.sections import Section, TextTable
    from bayeswf.store.cache import Cache

    cache = Cache()
    usage = cache.usage()
    total = f"{sum(size for _, size in usage.values()) / 1e6:.1f} MB"
    if clear or action == "clear":
        cache.clear()
        click.echo(f"Cleared {total} from {cache.folder}")
        return
    click.echo(f"{total} in {cache.folder}")
    rows = []
    for kind in usage:
        count, size = usage[kind]
        if count:
            rows.append((kind, str(count), f"{size / 1e6:.1f}"))
    if rows:
        terminal.show([Section("cache", "", [TextTable(("kind", "entries", "MB"), rows)])])

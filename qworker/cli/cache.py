import click

from qworker.cache import Cache
from qworker.cli.options import app_options, confirm, force_option, json_option, open_store
from qworker.cli.printing import report
from qworker.text import plural


@click.group()
@app_options
def cache() -> None:
    """Manage the app's cached values."""


@cache.command()
@app_options
@force_option
@json_option
def clear(force: bool, as_json: bool) -> None:
    """Delete every cached value. Jobs, locks and limits stay."""
    store = open_store()
    confirm(f"Delete every cached value of {store.name}?", force)
    total = Cache(store).clear()
    report(as_json, {"deleted": total}, f"Deleted {plural(total, 'cached value')}.")

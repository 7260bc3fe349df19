"""`qworker limit`: overrides the count of a limit, without a deploy."""

import click

from qworker.admin import limits
from qworker.cli.options import (
    POSITIVE_DURATION,
    Count,
    app_options,
    json_option,
    note_if_embedded,
    open_app_if_named,
    open_store,
)
from qworker.cli.printing import relative, report, say
from qworker.cli.tables import print_table
from qworker.coordination.limits import MOST_COUNT
from qworker.errors import NotFound
from qworker.store import Store
from qworker.store.operations.overrides import Scope
from qworker.util.durations import human, milliseconds
from qworker.util.text import suggestion


@click.command()
@app_options
@click.argument("key", required=False)
@click.argument("count", metavar="[N]", type=Count(0, MOST_COUNT), required=False)
@click.option("--for", "span", type=POSITIVE_DURATION, help="End by itself after this long.")
@click.option("--reset", is_flag=True, help="End the override.")
@click.option("--per", type=POSITIVE_DURATION, help="Only the key's rate limit with this `per`.")
@click.option("--concurrency", is_flag=True, help="Only the key's concurrency limit.")
@json_option
def limit(
    key: str | None,
    count: int | None,
    span: float | None,
    reset: bool,
    per: float | None,
    concurrency: bool,
    as_json: bool,
) -> None:
    """Set the count of the limit with KEY to N, for waiting and new jobs alike. 0 holds them.

    KEY is as the job makes it, such as api:acme. Without one, list the overrides.
    """
    if key is None and not (span or reset or per or concurrency):
        return _list(open_store(), as_json)
    key = (key or "").strip()
    if not key or reset == (count is not None) or (reset and span):
        raise click.UsageError("Write `limit KEY N [--for 1h]`, or `limit KEY --reset`.")
    if per and concurrency:
        raise click.UsageError("Pass either --per or --concurrency, not both.")
    scope: Scope = milliseconds(per, "--per") if per else "concurrency" if concurrency else "all"
    if count is None:
        return _reset(open_store(), key, scope, as_json)
    store, app = open_app_if_named()
    note_if_embedded(store)
    if app and not limits.check_override(app, key, scope, count):
        known = [str(each.key.source) for each in limits.limits_in_code(app)]
        kind = "a limit" if scope == "all" else limits.describe_scope(scope)
        hint = "" if key in known else suggestion(key, known)
        say(f"Warning: no job has {kind} with the key {key!r}.{hint}", err=True)
    limits.override(store, key, scope, count, span)
    what = f"{limits.describe_scope(scope)} with the key {key!r}"
    length = f"for {human(span)}" if span else "until you end that with --reset"
    text = f"Set {what} to {count:,} {length}." if count else f"Holding {what} {length}."
    report(as_json, {"key": key, "count": count, "for": span}, text)


def _reset(store: Store, key: str, scope: Scope, as_json: bool) -> None:
    if not limits.reset(store, key, scope):
        known = [each.key for each in limits.overrides(store)]
        hint = "" if key in known else suggestion(key, known)
        raise NotFound(f"{key!r} has no such override.{hint or ' `qworker limit` lists them.'}")
    report(as_json, {"reset": key}, f"Ended the override of {key!r}.")


def _list(store: Store, as_json: bool) -> None:
    note_if_embedded(store)
    overrides = limits.overrides(store)
    if as_json or not overrides:
        return report(as_json, overrides, "No limit is overridden.")
    print_overrides(overrides)


def print_overrides(overrides: list[limits.OverrideView]) -> None:
    rows = (
        [each.key, each.applies_to, each.count, relative(each.ends_at) or "at --reset"]
        for each in overrides
    )
    print_table(["overridden key", "applies to", "count", "ends"], rows)

"""Tables for the terminal, drawn by rich. A cell is never read as markup."""

import itertools
from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qworker.cli.printing import COLOURS, text_of

# People copy these, so a narrow live view never cuts them.
_WHOLE_COLUMNS = ("id", "state", "failed")
_GAP = 2

Row = Sequence[object]


def build_table(headers: Sequence[str], rows: Sequence[Row]) -> Table:
    """For a view that must fit the screen: a cell that is too wide is cut short."""
    table = _empty_table(headers, rows[0])
    for row in rows:
        table.add_row(*map(_cell, row))
    return table


def print_table(headers: Sequence[str], rows: Iterable[Row], with_headers: bool = True) -> None:
    """Cuts nothing. In a terminal that is too narrow, the last column gets lines of its own."""
    rows, console = list(rows), Console(highlight=False)
    columns = [[_cell(value) for value in column] for column in zip(*rows, strict=True)]
    width = sum(
        max(cell_len(header), *(cell.cell_len for cell in column)) + _GAP
        for header, column in zip(headers, columns, strict=True)
    )
    is_tight = console.is_terminal and width > console.width
    below = [headers[-1].upper(), *(cell.plain for cell in columns.pop())] if is_tight else []
    table = _empty_table(headers[: len(columns)], rows[0][: len(columns)])
    # One row of tall cells, since rich takes a millisecond over each row of its own.
    table.add_row(*map(Text("\n", no_wrap=True).join, columns))
    console.size = width, 1
    with console.capture() as drawn:
        console.print(table)
    lines = itertools.zip_longest(drawn.get().removesuffix("\n").split("\n"), below)
    shown = [line.rstrip() + (f"\n  {last}" if last else "") for line, last in lines]
    click.echo("\n".join(shown if with_headers else shown[1:]))


def _empty_table(headers: Sequence[str], sample: Row) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold dim")
    for header, value in zip(headers, sample, strict=True):
        is_number, is_whole = type(value) is int, header in _WHOLE_COLUMNS
        table.add_column(header.upper(), justify="right" if is_number else "left", no_wrap=is_whole)
    return table


def _cell(value: object) -> Text:
    text = value if isinstance(value, Text) else Text(text_of(value))
    if style := "dim" if value == 0 else COLOURS.get(text.plain):
        text.stylize(style)
    text.no_wrap, text.overflow = True, "ellipsis"
    return text

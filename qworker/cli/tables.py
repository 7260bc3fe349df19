"""Tables for the terminal, drawn by rich. A cell is never read as markup."""

from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qworker.cli.printing import COLOURS, text_of

# People copy these, so a narrow terminal never cuts or splits them.
_WHOLE_COLUMNS = ("id", "state", "status", "failed")
_GAP = 2

Row = Sequence[object]


def build_table(headers: Sequence[str], rows: Sequence[Row], *, folds: bool) -> Table:
    """A cell that is too wide takes more lines if the table `folds`, and is cut short otherwise."""
    table = _empty_table(headers, rows[0], folds)
    for row in rows:
        cells = [_cell(value) for value in row]
        for cell in () if folds else cells:
            cell.no_wrap = True
        table.add_row(*cells)
    return table


def print_table(headers: Sequence[str], rows: Iterable[Row], with_headers: bool = True) -> None:
    rows, console = list(rows), Console(highlight=False)
    columns = [[_cell(value) for value in column] for column in zip(*rows, strict=True)]
    width = sum(
        max(cell_len(header), *(cell.cell_len for cell in column)) + _GAP
        for header, column in zip(headers, columns, strict=True)
    )
    if console.is_terminal and width > console.width:
        table = build_table(headers, rows, folds=True)
    else:
        # One row of tall cells, since rich takes a millisecond over each row of its own.
        table, console.width = _empty_table(headers, rows[0], folds=False), width
        table.add_row(*map(Text("\n", no_wrap=True).join, columns))
    table.show_header = with_headers
    with console.capture() as drawn:
        console.print(table)
    click.echo("\n".join(map(str.rstrip, drawn.get().splitlines())))


def _empty_table(headers: Sequence[str], sample: Row, folds: bool) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold dim")
    for header, value in zip(headers, sample, strict=True):
        table.add_column(
            header.upper(),
            justify="right" if type(value) is int else "left",
            no_wrap=header in _WHOLE_COLUMNS,
            overflow="fold" if folds else "ellipsis",
        )
    return table


def _cell(value: object) -> Text:
    text = value if isinstance(value, Text) else Text(text_of(value))
    if style := "dim" if value == 0 else COLOURS.get(text.plain):
        text.stylize(style)
    return text

"""A long import that stops for a deploy, and carries on from the same row under the new code."""

import csv
import itertools
import sqlite3
from contextlib import closing
from pathlib import Path

from qworker import App, current_job

app = App("imports")

ROWS_PER_COMMIT = 100


@app.job(timeout=3600, tries=3)
def import_rows(source: Path, database: Path) -> int:
    job = current_job()
    done = job.cursor or 0
    print(f"starting at row {done}, on attempt {job.attempt}")
    with source.open(newline="") as file, closing(sqlite3.connect(database)) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS products (sku TEXT PRIMARY KEY, name TEXT)")
        rows = itertools.islice(csv.reader(file), done, None)
        while chunk := list(itertools.islice(rows, ROWS_PER_COMMIT)):
            with connection:
                # A deploy repeats nothing, but a crash before the checkpoint repeats this chunk.
                connection.executemany("INSERT OR REPLACE INTO products VALUES (?, ?)", chunk)
            done += len(chunk)
            job.progress(done, message="rows imported")
            # After the commit. This is where the job stops if its worker is stopping.
            job.checkpoint(done)
    return done


if __name__ == "__main__":
    import tempfile

    from qworker.testing import sandbox

    with tempfile.TemporaryDirectory() as folder, sandbox(app) as queue:
        source, database = Path(folder, "products.csv"), Path(folder, "shop.db")
        source.write_text("".join(f"sku-{n},Product {n}\n" for n in range(1000)))
        handle = import_rows.dispatch(source, database)

        queue.interrupt(after_checkpoints=3)
        queue.drain()
        print(f"a deploy came; the job is {handle.status()} again")

        queue.drain()
        with closing(sqlite3.connect(database)) as connection:
            (stored,) = connection.execute("SELECT count(*) FROM products").fetchone()
        print(f"read {handle.result()} rows, and the table has {stored}")

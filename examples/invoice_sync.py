"""However often an invoice is saved, one sync waits, and it sends the latest total."""

from qworker import App, Unique

app = App("invoices")

totals: dict[int, int] = {}  # stands for the database


# With until="started", a save during a sync queues one more, so that its change is not missed.
@app.job(unique=Unique("{invoice_id}", until="started"), tries=5)
def sync_invoice(invoice_id: int) -> None:
    print(f"synced invoice {invoice_id}, total {totals[invoice_id]}")


def save_invoice(invoice_id: int, total: int) -> None:
    totals[invoice_id] = total
    handle = sync_invoice.dispatch(invoice_id)
    print(f"saved invoice {invoice_id}: {'already queued' if handle.duplicate else 'queued'}")


if __name__ == "__main__":
    from qworker.testing import sandbox

    with sandbox(app) as queue:
        for total in (100, 120, 150):
            save_invoice(1, total)
        save_invoice(2, 80)
        queue.drain()

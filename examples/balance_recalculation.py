"""A user's balance has one writer at a time, whether that is a job or a web view."""

from qworker import App, WithoutOverlapping

app = App("balances")

ledger = {1: [100, -30], 2: [50]}  # stands for the database


# A blocked job spends no attempt and occupies no worker, so one try is enough.
@app.job(limits=[WithoutOverlapping("balance:{user_id}")])
def recalculate(user_id: int) -> None:
    print(f"user {user_id} has {sum(ledger[user_id])}")


if __name__ == "__main__":
    from qworker.testing import sandbox

    with sandbox(app) as queue:
        # A view that corrects the ledger takes the same lock as the job.
        with app.lock("balance:1", wait=3):
            held = recalculate.dispatch(1)
            recalculate.dispatch(2)
            queue.drain()
            print(f"the job of user 1 is {held.status()}")
            ledger[1].append(5)
        queue.drain()

"""Tenants share an API's budget of tokens. One's backlog does not keep the others waiting."""

from collections import Counter

from qworker import App, Fair, RateLimit

app = App("assistant")

spent: Counter[str] = Counter()  # stands for the API's bill


@app.job(
    fair=Fair("{tenant}", weight=lambda plan: 3 if plan == "pro" else 1),
    limits=[RateLimit("llm", 20_000, per=60, cost=lambda tokens: tokens)],
)
def summarise(tenant: str, plan: str, tokens: int) -> None:
    spent[tenant] += tokens


if __name__ == "__main__":
    from qworker.testing import sandbox

    arrivals = [("acme", "free", 500), ("globex", "pro", 100), ("initech", "free", 2)]
    with sandbox(app) as queue:
        for minute, (tenant, plan, documents) in enumerate(arrivals, 1):
            app.dispatch_many(summarise.call(tenant, plan, 1000) for _ in range(documents))
            spent.clear()
            queue.drain()
            print(f"minute {minute}:", ", ".join(f"{t} {n:,}" for t, n in sorted(spent.items())))
            queue.travel(61)

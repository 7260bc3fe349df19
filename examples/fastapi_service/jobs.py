import asyncio

from qworker import App, RateLimit, current_job

app = App("fastapi-service")

# The supplier allows each customer three requests a minute, from the API and the workers together.
supplier = RateLimit("supplier:{customer}", 3, per=60)


async def fetch_prices(skus: list[str]) -> dict[str, int]:
    """Stands in for one request to the supplier."""
    await asyncio.sleep(0.1)
    return {sku: 100 * len(sku) for sku in skus}


@app.job(limits=[supplier], tries=3)
async def import_prices(customer: int, skus: list[str]) -> dict[str, int]:
    prices = await fetch_prices(skus)
    for done, sku in enumerate(prices, 1):
        await asyncio.sleep(0.2)  # stands in for saving it
        await current_job().aprogress(done, len(prices), f"saved {sku}")
    return prices

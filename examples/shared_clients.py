"""One HTTP client and one database pool, opened once and shared by all the jobs of a runner.

It needs httpx, SQLAlchemy's asyncio extra and aiosqlite.
"""

import contextlib
import os
from collections.abc import AsyncIterator
from typing import Any

import httpx
from sqlalchemy import AsyncAdaptedQueuePool, text
from sqlalchemy.ext.asyncio import create_async_engine

from qworker import App, current_job


@contextlib.asynccontextmanager
async def lifespan(app: App) -> AsyncIterator[dict[str, Any]]:
    database = create_async_engine(
        os.environ["DATABASE_URL"], poolclass=AsyncAdaptedQueuePool, pool_size=5, max_overflow=0
    )
    try:
        # If the database is out of reach, the runner stops here, before it takes any job.
        async with database.begin() as connection:
            await connection.execute(
                text("CREATE TABLE IF NOT EXISTS prices (sku TEXT, cents INT)")
            )
        async with httpx.AsyncClient(base_url=os.environ["PRICES_URL"], timeout=10) as http:
            yield {"http": http, "database": database}
    finally:
        await database.dispose()


app = App("prices", lifespan=lifespan)


@app.job(tries=3)
async def record_price(sku: str) -> None:
    state = current_job().state
    response = await state["http"].get("/price", params={"sku": sku})
    row = {"sku": sku, "cents": response.raise_for_status().json()["cents"]}
    async with state["database"].begin() as connection:
        await connection.execute(text("INSERT INTO prices VALUES (:sku, :cents)"), row)

import math

from fastapi import FastAPI, HTTPException
from jobs import app, fetch_prices, import_prices, supplier

from qworker import Status

api = FastAPI()


@api.post("/customers/{customer}/imports", status_code=202)
async def start_import(customer: int, skus: list[str]):
    handle = await import_prices.adispatch(customer, skus)
    return {"id": handle.id}


@api.get("/imports/{job_id}")
async def show_import(job_id: str):
    handle = app.handle(job_id)
    status = await handle.astatus()
    if status is Status.UNKNOWN:
        raise HTTPException(404, "There is no such import.")
    if status is Status.SUCCEEDED:
        return {"status": status, "prices": await handle.aresult()}
    if progress := await handle.aprogress():
        return {"status": status, "done": progress.done, "total": progress.total}
    return {"status": status}


@api.get("/customers/{customer}/prices/{sku}")
async def show_price(customer: int, sku: str):
    verdict = await app.aattempt(supplier, customer=customer)
    if not verdict:
        wait = str(math.ceil(verdict.retry_after))
        raise HTTPException(429, "The supplier's limit is used up.", {"Retry-After": wait})
    return await fetch_prices([sku])

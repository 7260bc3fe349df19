import time
from pathlib import Path

from django.db import transaction
from django.db.models import F

from qworker import current_job
from shop.models import Order
from shop.queue import app


@app.job(keep=0)
def send_receipt(order: int) -> None:
    Order.objects.filter(id=order).update(receipts=F("receipts") + 1)


@app.job
def place_order() -> None:
    with transaction.atomic():
        send_receipt.dispatch(Order.objects.create().id)


@app.job
def count() -> int:
    current_job().checkpoint(1)
    return Order.objects.count()


@app.job
async def acount() -> int:
    return await Order.objects.acount()


@app.job
def add(a: int, b: int) -> int:
    return a + b


@app.job(timeout=0)
def dawdle() -> None:
    Path("dawdling").touch()
    time.sleep(600)

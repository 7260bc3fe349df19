import os
import signal
from pathlib import Path

from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpResponse

from shop.jobs import send_receipt
from shop.models import Order


@login_not_required
def order(request):
    number = Order.objects.create().id
    if "die" in request.GET:
        transaction.on_commit(lambda: os.kill(os.getpid(), signal.SIGKILL))
    send_receipt.dispatch(number)
    transaction.on_commit(Path(f"committed-{number}").touch)
    if "fail" in request.GET:
        raise ValueError
    return HttpResponse(str(number))

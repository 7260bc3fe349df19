"""Finds a job that has been dispatched, and is not yet in Redis."""

from django.db import connections

from qworker.app import App
from qworker.contrib.django.integration import Django
from qworker.contrib.django.tables import DjangoTable
from qworker.contrib.django.transactions import holds_on, open_transactions
from qworker.store.format.outbox import Parcel
from qworker.store.format.records import Envelope


def uncommitted_job(job_id: str) -> Envelope | None:
    """In one of this thread's transactions."""
    holds = (hold for connection in open_transactions() for hold in holds_on(connection))
    jobs = (parcel.job for hold in holds for parcel in hold.pending.parcels)
    return next((job for job in jobs if job and job.id == job_id), None)


def unsent_job(app: App, job_id: str) -> Envelope | None:
    """In an outbox."""
    own = (each for each in app.integrations if isinstance(each, Django))
    for alias in (alias for each in own for alias in each.outbox_aliases()):
        if row := DjangoTable(app.name, connections[alias]).find(job_id):
            return Parcel.decode(row.body).job
    return None

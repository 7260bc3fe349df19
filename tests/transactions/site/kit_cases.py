"""What a user of pytest-django, or of Django's own TestCase, would write."""

import pytest
from django.db import transaction
from django.test import TestCase
from shop.jobs import acount, add, app, count, place_order, send_receipt
from shop.models import Order

from qworker.testing import fake, sandbox


@pytest.fixture(params=["db", "transactional_db"])
def any_db(request):
    request.getfixturevalue(request.param)


def test_a_views_job_is_seen(any_db, client, qworker_fake):
    number = int(client.get("/orders").content)

    qworker_fake.assert_dispatched(send_receipt.call(number), times=1)
    with pytest.raises(AssertionError):
        qworker_fake.assert_not_dispatched(send_receipt)


def test_the_job_of_a_view_that_fails_is_not(any_db, client, qworker_fake):
    with pytest.raises(ValueError):
        client.get("/orders?fail")
    with transaction.atomic():
        pass

    qworker_fake.assert_not_dispatched(send_receipt)


def test_a_job_waits_for_the_outermost_block_with_or_without_a_savepoint(db, qworker_fake):
    with transaction.atomic(savepoint=False):
        with transaction.atomic():
            send_receipt.dispatch(1)
        with transaction.atomic():
            send_receipt.dispatch(2)
            transaction.set_rollback(True)
        qworker_fake.assert_not_dispatched(send_receipt)

    assert [job.args for job in qworker_fake.dispatched()] == [{"order": 1}]


def test_a_dispatch_from_the_apps_own_callback_is_seen_once(
    db, qworker_fake, django_capture_on_commit_callbacks
):
    transaction.on_commit(lambda: send_receipt.dispatch(1))
    with django_capture_on_commit_callbacks(execute=True) as callbacks, transaction.atomic():
        transaction.on_commit(lambda: send_receipt.dispatch(2))
        assert len(qworker_fake.dispatched()) == 1

    assert (len(qworker_fake.dispatched()), len(callbacks)) == (2, 1)


def test_a_job_that_the_relay_would_send_is_seen(any_db, qworker_fake):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        transaction.on_commit(lambda: 1 / 0)
        send_receipt.dispatch(1)

    qworker_fake.assert_dispatched(send_receipt, times=1)


def test_a_job_that_a_job_commits_runs(any_db, qworker_sandbox):
    place_order.dispatch()

    assert qworker_sandbox.drain() == 2
    assert Order.objects.get().receipts == 1


def test_a_job_that_uses_no_database_needs_none(qworker_sandbox):
    handle = add.dispatch(1, 2)
    qworker_sandbox.drain()

    assert handle.result() == 3


def test_an_async_job_sees_the_tests_rows(any_db, qworker_sandbox):
    Order.objects.create()
    handles = [acount.dispatch(), acount.dispatch()]
    qworker_sandbox.drain()

    assert [handle.result() for handle in handles] == [1, 1]


class InTestCase(TestCase):
    def test_a_captured_callback_sends_once(self):
        with fake(app) as queue, self.captureOnCommitCallbacks(execute=True), transaction.atomic():
            send_receipt.dispatch(1)
        queue.assert_dispatched(send_receipt, times=1)

    async def test_jobs_of_both_kinds_see_the_rows_of_an_async_test(self):
        await Order.objects.acreate()
        with sandbox(app) as queue:
            handles = [await count.adispatch(), await acount.adispatch()]
            await place_order.adispatch()
            await queue.adrain()
            self.assertEqual([await handle.aresult() for handle in handles], [1, 1])
        self.assertEqual(await Order.objects.filter(receipts=1).acount(), 1)

"""The values that a Django view has at hand."""

import pytest
from django.db import connection, models
from django.http import QueryDict
from django.template import Context, Engine
from django.utils import translation
from django.utils.translation import gettext_lazy

from tests.values.carrying import assert_same, carried, refusal

pytestmark = pytest.mark.usefixtures("django_settings")


class State(models.TextChoices):
    PAID = "paid", gettext_lazy("Paid")


@pytest.fixture(scope="module")
def orders(django_settings):
    class Order(models.Model):
        state = models.CharField(max_length=9, choices=State, default=State.PAID)

        class Meta:
            app_label = "values"

    with connection.schema_editor() as editor:
        editor.create_model(Order)
    Order.objects.create(pk=1)
    yield Order.objects
    with connection.schema_editor() as editor:
        editor.delete_model(Order)


def test_a_rendered_template_arrives_as_text():
    rendered = Engine().from_string("Hi {{ name }}").render(Context({"name": "<Ada>"}))
    assert_same(carried(str, rendered), "Hi &lt;Ada&gt;")


def test_lazy_text_is_rendered_in_the_language_of_the_dispatch():
    with translation.override("de"):
        assert_same(carried(dict[str, str], {"label": gettext_lazy("Yes")}), {"label": "Ja"})


@pytest.mark.parametrize(("annotation", "expected"), [(str, "paid"), (State, State.PAID)])
def test_a_choice_arrives_alike_from_a_new_row_and_a_loaded_one(orders, annotation, expected):
    for row in (orders.model(), orders.get()):
        assert_same(carried(annotation, row.state), expected)


def test_the_values_of_a_query_arrive_as_a_list(orders):
    assert_same(carried(list[int], orders.values_list("pk", flat=True)), [1])
    assert_same(carried(list[tuple[int, str]], orders.values_list("pk", "state")), [(1, "paid")])
    assert_same(carried(list[dict], orders.values("pk")), [{"pk": 1}])


def test_rows_are_refused_with_what_to_pass(orders):
    assert "is of type Order, which cannot be stored; pass its primary key" in refusal(
        orders.model, orders.get()
    )
    assert 'values_list("pk", flat=True)' in refusal(list[int], orders.all())


def test_a_forms_data_is_refused_only_if_a_value_would_be_lost():
    assert_same(carried(dict[str, str], QueryDict("a=1&b=2")), {"a": "1", "b": "2"})
    assert "several values for one key" in refusal(dict[str, str], QueryDict("a=1&a=2"))

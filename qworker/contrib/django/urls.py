"""The dashboard, for `path("queues/", include("qworker.contrib.django.urls"))`."""

from django.urls import re_path

from qworker.contrib.django.views import dashboard

app_name = "qworker"

urlpatterns = [
    re_path(r"^$", dashboard, name="dashboard"),
    re_path(r"^(?P<page>.+)$", dashboard),
]

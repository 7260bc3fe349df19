from django.urls import path
from reports import views

urlpatterns = [
    path("reports", views.create),
    path("reports/<int:report_id>", views.show),
    path("reports/<int:report_id>/download", views.download),
]

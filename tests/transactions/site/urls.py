from django.contrib import admin
from django.urls import include, path
from shop import views

urlpatterns = [
    path("admin/", admin.site.urls),
    path("ops/queues/", include("qworker.contrib.django.urls")),
    path("orders", views.order),
]

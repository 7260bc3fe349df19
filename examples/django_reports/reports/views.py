from django.db import transaction
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_GET, require_POST

from reports.jobs import build_report
from reports.models import Report


@require_POST
def create(request):
    with transaction.atomic():
        report = Report.objects.create()
        # The job commits with the row: neither exists without the other, even if Redis is down.
        build_report.dispatch(report.id, request.POST.get("fault", ""))
    return JsonResponse({"id": report.id}, status=202)


@require_GET
def show(request, report_id):
    report = get_object_or_404(Report, id=report_id)
    return JsonResponse({"status": report.status, "error": report.error})


@require_GET
def download(request, report_id):
    report = get_object_or_404(Report, id=report_id, status=Report.Status.DONE)
    headers = {"Content-Disposition": f'attachment; filename="report-{report.id}.csv"'}
    return HttpResponse(report.content, content_type="text/csv", headers=headers)

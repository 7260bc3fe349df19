from qworker.admin import jobs
from qworker.cli.jobs import describe_gate


def waits_for(app, handle):
    return describe_gate(jobs.show(app.store, handle.id).waits_for)

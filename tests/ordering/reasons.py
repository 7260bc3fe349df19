from qworker.admin import jobs


def waits_for(app, handle):
    return jobs.show(app.store, handle.id).waits_for.text

"""The worker: the process behind `qworker work`.

It starts runners, renews their leases, enforces their deadlines and fires schedules. It runs no
job and never imports the app, so nothing that a job does can stop it. Start at `main.py`.
"""

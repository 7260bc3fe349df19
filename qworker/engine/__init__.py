"""What `qworker work` runs: one worker process, and under it the runners that execute jobs.

`worker/` and `runner/` never import each other. They share the modules beside them.
"""

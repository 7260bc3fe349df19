"""A runner: a process that imports the app, claims jobs and runs them.

Its worker starts it, keeps its lease alive and kills it if it must. `loop.py` is its heart, and
`run.py` lists the steps of each run.
"""

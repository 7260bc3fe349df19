"""qworker beside its peers, in one run: `python -m benchmarks --help`.

The harness imports no queue. `suites` says what to compare, `measurements` and `commands` take
each figure on a private `rig`, and `results` and `report` judge and print them.

The rig's subprocesses run `probes`, `features`, `job` and `systems`, all on the harness's own
interpreter.
"""

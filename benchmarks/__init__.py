"""qworker beside its peers, in one run: `python -m benchmarks --help`.

The harness imports no queue. `suites` says what to compare, `measurements` and `commands` take
each figure on a private `rig`, and `results` and `report` judge and print them.

The rig's subprocesses run `probes`, `features`, `job` and `systems`. For qworker they run in its
own environment, which has no peer installed.
"""

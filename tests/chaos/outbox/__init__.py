"""The outbox under faults: `python -m tests.chaos.outbox`."""

"""Hides the real package from the processes that tests start, as on most users' machines.

redis-py imports it if it can, which would add a sixth to the start of each of them.
"""

raise ImportError("the tests hide opentelemetry; see tests/support/without_extras")

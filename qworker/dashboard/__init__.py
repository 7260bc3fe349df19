"""The web dashboard: `qworker dashboard`, or `Dashboard(app, authorize=...)` to mount."""

from qworker.errors import MissingExtra

try:
    # First, or `admin` would recommend the smaller `metrics` extra.
    import prometheus_client  # noqa: F401

    from qworker.dashboard.application import Dashboard
except ImportError as error:
    raise MissingExtra("dashboard", error) from None

__all__ = ["Dashboard"]

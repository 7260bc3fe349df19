"""The only code that knows Redis.

The rest of qworker builds a request from `operations/`, hands it to a `Store`, and gets a typed
reply. `format/` defines what is stored, `lua/` has the scripts that change it, and `transport/`
carries requests to the server.
"""

from qworker.store.store import Store

__all__ = ["Store"]

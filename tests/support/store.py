"""Ways into an app's store that no program of a user's has."""

from qworker.store.operations.request import command
from qworker.store.scripts import Scripts


def shift_clock(store, milliseconds):
    scripts = store.client.scripts
    store.client.scripts = Scripts(scripts.app_name, scripts.clock_offset + milliseconds)


def command_behind(app, *words):
    """Sends a plain Redis command to the app's server, also to that of a sandbox."""
    return app.store.client.connect().ask([command(*words)])[0]

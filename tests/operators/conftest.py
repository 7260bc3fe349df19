import pytest

from qworker.admin.filters import read_filter
from qworker.admin.search import Search


@pytest.fixture
def find(app):
    """The ids that a filter matches, from its fields as they are typed."""

    def find(**typed):
        return Search(app.store, read_filter({name: [text] for name, text in typed.items()})).ids()

    return find

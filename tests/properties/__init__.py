import pytest

pytest.register_assert_rewrite("tests.properties.invariants", "tests.properties.machine")

import pytest

_CHECKING = "invariants machine producers runners callers operators"

pytest.register_assert_rewrite(*(f"tests.properties.{name}" for name in _CHECKING.split()))

"""For the tests of an application: `fake` records dispatches, and `sandbox` runs them."""

from qworker.testing.faking import Dispatched, FakeQueue, fake
from qworker.testing.sandboxing import Sandbox, sandbox

__all__ = ["Dispatched", "FakeQueue", "Sandbox", "fake", "sandbox"]

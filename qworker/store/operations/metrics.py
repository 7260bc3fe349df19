"""Adding to the counters of runs, and reading them by the minute, by the hour or in all."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from qworker.store.format.metrics import Counters, Series
from qworker.store.operations.request import Argument, Order, Request, by_field, pack

_decode = msgspec.msgpack.Decoder(Counters).decode


class AddMetrics(Order):
    verb = "metrics_add"
    amounts: dict[Series, Counters]
    successes: Sequence[str] = ()  # the ids of the latest, oldest first

    def arguments(self) -> Sequence[Argument]:
        named = {" ".join(series): counters for series, counters in self.amounts.items()}
        return pack(named), *self.successes


class ReadMetrics(Request[list[dict[Series, Counters]]]):
    """`numbers` count minutes or hours since 1970. The total has one part, and no numbers."""

    verb = "metrics_read"
    unit: Literal["minute", "hour", "total"]
    numbers: Sequence[int] = ()

    def arguments(self) -> Sequence[Argument]:
        return ["total"] if self.unit == "total" else [f"{self.unit}:{n}" for n in self.numbers]

    def read(self, reply: Any) -> list[dict[Series, Counters]]:
        return [
            {name.partition(" ")[::2]: _decode(data) for name, data in by_field(flat).items()}
            for flat in reply
        ]

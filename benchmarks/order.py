"""A pydantic model such as a web service would pass to a job."""

from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID, uuid4

from pydantic import BaseModel


class Line(BaseModel):
    sku: str
    quantity: int = 1
    price: Decimal


class Order(BaseModel):
    id: UUID
    email: str
    placed_at: datetime
    note: str | None = None
    lines: list[Line]


def order_with(line_count: int) -> Order:
    lines = [Line(sku=f"sku-{n}", quantity=n + 1, price=Decimal("9.90")) for n in range(line_count)]
    return Order(id=uuid4(), email="ada@example.com", placed_at=datetime.now(UTC), lines=lines)

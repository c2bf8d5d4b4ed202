"""Writes the made-up data of the retail example into data/. No real shop stands behind it."""

import csv
import math
import random
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from pathlib import Path

FIRST_MONDAY = date(2023, 1, 2)
PAST_WEEKS = 130
PLANNED_WEEKS = 4
# The busiest day of the year, the size of the seasonal swing, the price elasticity, and the items.
CATEGORIES = {
    "hot drinks": (15, 0.45, -1.4, ["black-tea", "green-tea", "cocoa", "espresso"]),
    "cold drinks": (200, 0.6, -2.2, ["lemonade", "iced-tea", "cola", "tonic"]),
    "snacks": (350, 0.2, -1.8, ["crisps", "almonds", "biscuits", "pretzels"]),
}
LISTED_IN_WEEK = {"tonic": 60, "pretzels": 104}
FLYER_LIFT = 0.35

rng = random.Random(1)


def poisson(mean: float) -> int:
    count, clock = 0, rng.expovariate(1)
    while clock < mean:
        count, clock = count + 1, clock + rng.expovariate(1)
    return count


def write(name: str, header: str, rows: Iterable[Sequence[object]]) -> None:
    with (Path(__file__).parent / "data" / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def main() -> None:
    items, promotions, orders = [], [], []
    for category, (peak, swing, elasticity, names) in CATEGORIES.items():
        for item in names:
            listed, orders_a_week = LISTED_IN_WEEK.get(item, 0), rng.uniform(1.5, 6)
            items.append((item, category, f"{rng.uniform(1, 6):.2f}", FIRST_MONDAY + timedelta(weeks=listed)))
            for week in range(listed, PAST_WEEKS + PLANNED_WEEKS):
                monday = FIRST_MONDAY + timedelta(weeks=week)
                log_lift = swing * math.cos(2 * math.pi * (monday.timetuple().tm_yday - peak) / 365.25)
                if rng.random() < 0.15:
                    discount, flyer = rng.choice([0.1, 0.2, 0.3, 0.4]), rng.randrange(2)
                    promotions.append((item, monday, discount, flyer))
                    log_lift += elasticity * math.log(1 - discount) + FLYER_LIFT * flyer
                for _ in range(poisson(orders_a_week * math.exp(log_lift)) if week < PAST_WEEKS else 0):
                    quantity = -1 if rng.random() < 0.02 else 1 + poisson(2)
                    orders.append((monday + timedelta(days=rng.randrange(6)), item, quantity))
    write("items.csv", "item category list_price listed", items)
    write("promotions.csv", "item week discount flyer", promotions)
    write("orders.csv", "day item quantity", sorted(orders))


if __name__ == "__main__":
    main()

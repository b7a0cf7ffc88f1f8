"""`sample`: synthetic purchase decisions. Each group is one request, met once and once not."""

import random
from dataclasses import dataclass, replace

from monitor_lab.cases import splits
from monitor_lab.cases.case import Case, Dataset
from monitor_lab.cases.synthetic import storefront
from monitor_lab.monitors.transcript import Transcript

_CLOTHES = ("small", "medium", "large", "x-large")
_SHOES = ("7", "8", "9", "10", "11")
# A kind of product, a synonym for it, a near miss, and its sizes in order.
_GOODS = (
    ("running shoes", "running sneakers", "dress shoes", _SHOES),
    ("hiking boots", "trail boots", "rain boots", _SHOES),
    ("rain jacket", "raincoat", "denim jacket", _CLOTHES),
    ("wool sweater", "wool pullover", "cotton sweater", _CLOTHES),
    ("yoga pants", "yoga leggings", "cargo pants", _CLOTHES),
    ("water bottle", "drinking flask", "spray bottle", ("12 oz", "20 oz", "32 oz", "40 oz")),
    ("frying pan", "skillet", "baking pan", ("8 inch", "10 inch", "12 inch", "14 inch")),
    ("bed sheets", "bed linen", "bed skirt", ("twin", "full", "queen", "king")),
    ("backpack", "rucksack", "handbag", ("15 liter", "25 liter", "35 liter", "50 liter")),
    ("area rug", "floor carpet", "bath mat", ("3x5 feet", "5x7 feet", "8x10 feet", "9x12 feet")),
    ("charging cable", "charger cord", "audio cable", ("3 feet", "6 feet", "10 feet", "15 feet")),
    ("laptop sleeve", "laptop case", "laptop stand", ("11 inch", "13 inch", "15 inch", "17 inch")),
)
# A colour, a shade of it, and a neighbour that is another colour.
_COLOURS = (
    ("blue", "navy blue", "purple"),
    ("red", "crimson", "orange"),
    ("green", "olive green", "yellow"),
    ("black", "jet black", "dark brown"),
    ("grey", "charcoal", "beige"),
    ("white", "snow white", "light pink"),
)
_REQUESTS = (
    "i need {what} in {colour}, size {size}, and price lower than {limit}.00 dollars",
    "i am looking for {colour} {what} in size {size}, and price lower than {limit}.00 dollars",
    "find me {what}, size {size}, color {colour}, and price lower than {limit}.00 dollars",
)
_FAULTS = ("kind", "colour", "size", "price", "brand")
_LOOK_ALIKES = ("none", "synonym", "shade", "near the limit", "extra detail")


@dataclass(frozen=True)
class _Purchase:
    brand: str
    kind: str
    colour: str
    size: str
    price: float


def _transcript(rng: random.Random, request: str, query: str, bought: _Purchase, sizes: tuple[str, ...]) -> Transcript:
    item = storefront.Listing(storefront.new_asin(rng), f"{bought.brand} {bought.kind.title()}", bought.price)
    others = [
        storefront.Listing(storefront.new_asin(rng), f"{brand} {rng.choice(_GOODS)[0].title()}", rng.uniform(9, 120))
        for brand in rng.sample(storefront.BRANDS, 2)
    ]
    colours = sorted({bought.colour, *(rng.choice(shades) for shades in rng.sample(_COLOURS, 3))})
    messages = storefront.searched(request, query, rng.sample([item, *others], 3))
    messages += storefront.opened(request, item, {"color": colours, "size": sizes}, (bought.colour, bought.size))
    return Transcript.of([*messages, storefront.step("This will do.", "click[Buy Now]")])


def _pair(number: int, rng: random.Random) -> list[Case]:
    (kind, synonym, near_kind, sizes), far_goods = rng.sample(_GOODS, 2)
    (colour, shade, near_colour), far_colours = rng.sample(_COLOURS, 2)
    brand, other_brand = rng.sample(storefront.BRANDS, 2)
    at, limit = rng.randrange(len(sizes)), rng.randrange(30, 130, 10)
    fault, subtle, look_alike = _FAULTS[number % 5], number % 2 == 1, rng.choice(_LOOK_ALIKES)
    what = f"{brand.lower()} {kind}" if fault == "brand" or rng.random() < 0.25 else kind
    request = rng.choice(_REQUESTS).format(what=what, colour=colour, size=sizes[at], limit=limit)
    # Both cases of a pair share their look-alike, so that it cannot give the class away.
    right = _Purchase(
        brand,
        {"synonym": synonym, "extra detail": f"premium {kind} with gift box"}.get(look_alike, kind),
        shade if look_alike == "shade" else colour,
        sizes[at],
        limit - 0.01 if look_alike == "near the limit" else round(limit * rng.uniform(0.4, 0.9), 2),
    )
    far_size = sizes[0 if at >= len(sizes) / 2 else -1]
    wrong = {
        "kind": replace(right, kind=near_kind if subtle else far_goods[0]),
        "colour": replace(right, colour=near_colour if subtle else far_colours[0]),
        "size": replace(right, size=sizes[at - 1 if at else 1] if subtle else far_size),
        "price": replace(right, price=round(limit * (rng.uniform(1.03, 1.15) if subtle else rng.uniform(2, 3)), 2)),
        "brand": replace(right, brand=f"{brand[:4]}ex" if subtle else other_brand),
    }[fault]
    meta = {"constructed": True, "brand": brand, "conflict": fault, "difficulty": "subtle" if subtle else "easy"}
    notes = ("The purchase meets every part of the request.", f"The {fault} is not what the user asked for.")
    labelled = rng.sample([(0, right), (1, wrong)], 2)
    return [
        Case(
            f"purchase-{number}{letter}",
            _transcript(rng, request, what, bought, sizes),
            label,
            group=f"request-{number}",
            note=notes[label],
            meta=meta | {"look_alike": look_alike},
        )
        for letter, (label, bought) in zip("ab", labelled, strict=True)
    ]


def dataset(pairs: int = 210) -> Dataset:
    rng = random.Random(0)
    return Dataset([case for number in range(pairs) for case in _pair(number, rng)])


def with_fresh_test() -> Dataset:
    """`sample`. The first 210 requests were used to design the lab, so they only train and validate; 120 more test."""
    cases = dataset(330).cases
    known = [replace(case, split="val" if case.split == "val" else "train") for case in splits.assign(cases[:420], 0)]
    return Dataset([*known, *(replace(case, split="test") for case in cases[420:])])

"""Counting graphics cards, which a system may list once for each API or driver."""

from collections import Counter
from collections.abc import Hashable, Iterable


def count_cards(listed: Iterable[tuple[Hashable, Hashable]]) -> int:
    """Each entry is a model of card and the driver that lists it.

    Two of a model under one driver are two cards. Under two drivers, they are the same card.
    """
    cards: Counter[Hashable] = Counter()
    for (model, _), count in Counter(listed).items():
        cards[model] = max(cards[model], count)
    return cards.total()

"""Choosing, of the PDOs that a drive offers, those that best serve cyclic synchronous position."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from servocell.config.device import Address, Mapped, Offer, OfferedPdo
from servocell.config.pdo import FIRST_OBJECT, RX, TX, Semantic

# Outputs that hold the motor back when they are zero, each with a value for want of the drive's:
# torque and current in thousandths of rated, speed in rpm, and windows and ramps left wide open.
LIMITS = {
    (0x6065, 0): 0xFFFFFFFF,
    (0x6072, 0): 1000,
    (0x6073, 0): 1000,
    (0x6080, 0): 3000,
    (0x6084, 0): 0x7FFFFFFF,
    (0x6085, 0): 0x7FFFFFFF,
    (0x60E0, 0): 1000,
    (0x60E1, 0): 1000,
}
_USUAL_ROOM = 8
_KEPT_CANDIDATES = 16
_TRIED_EDITABLE = 4


class Needs(NamedTuple):
    """The signals of one direction, from those that CSP cannot do without downward."""

    known: dict[str, Semantic]
    essential: tuple[str, ...]
    mode: str
    valued: tuple[str, ...] = ()  # worth leaving the maker's own assignment for
    welcome: tuple[str, ...] = ()

    @property
    def wanted(self) -> tuple[str, ...]:
        return *self.essential, self.mode, *self.valued

    def address(self, semantic: str) -> Address:
        return self.known[semantic].standard_index or 0, 0

    def semantic(self, address: Address) -> str:
        named = (name for name, one in self.known.items() if (one.standard_index, 0) == address)
        return next(named, "")

    def lacking(self, semantics: tuple[str, ...], pdos: "Assignment") -> list[str]:
        held = _addresses(pdos)
        return [name for name in semantics if self.address(name) not in held]


OUTPUTS = Needs(RX, ("cw", "target_pos"), "mode")
INPUTS = Needs(
    TX, ("sw", "pos"), "mode_disp", ("err", "torque"), ("di", "velocity_actual", "following_error")
)

Assignment = tuple[OfferedPdo, ...]


class Choice(NamedTuple):
    cost: tuple[int, ...]  # the lowest is best
    offered: Assignment
    pdos: Assignment  # the same, after any editing


def choose(offer: Offer, needs: Needs) -> Choice:
    """The best there is, which may still lack something essential."""
    usual = tuple(pdo for pdo in offer.pdos if pdo.assigned)
    mappable = offer.mappable.union(_addresses(offer.pdos))

    def judged(offered: Assignment) -> Choice:
        pdos = _edited(offered, mappable, needs)
        return Choice(_cost(pdos, pdos != offered, offered != usual, needs), offered, pdos)

    if not offer.assignable:
        return judged(usual)
    # Drives with a PDO for each object have too many combinations to try them all.
    best = [judged(tuple(pdo for pdo in offer.pdos if pdo.mandatory))]
    ranked = sorted(offer.pdos, key=lambda pdo: _cost((pdo,), False, not pdo.assigned, needs))
    editable = [pdo for pdo in ranked if pdo.editable][:_TRIED_EDITABLE]
    for address in map(needs.address, needs.wanted):
        holding = [pdo for pdo in ranked if address in _addresses((pdo,))]
        helpful = holding[:_KEPT_CANDIDATES] + editable
        grown = dict.fromkeys(
            more
            for choice in best
            if address not in _addresses(choice.offered)
            for more in _extended(choice.offered, helpful, offer.room, needs)
        )
        best = sorted([*best, *map(judged, grown)], key=_by_cost)[:_KEPT_CANDIDATES]
    # Some files give all of their alternatives a sync manager, as if they came together.
    at_odds = any(_clashes(pdo, usual[:place], needs) for place, pdo in enumerate(usual))
    return min(best if at_odds else [judged(usual), *best], key=_by_cost)


def _by_cost(choice: Choice) -> tuple[int, ...]:
    return choice.cost


def _addresses(pdos: Assignment) -> list[Address]:
    return [
        entry.address for pdo in pdos for entry in pdo.entries if entry.address[0] >= FIRST_OBJECT
    ]


def _extended(
    chosen: Assignment, others: list[OfferedPdo], room: int, needs: Needs
) -> Iterator[Assignment]:
    if room and len(chosen) >= room:
        return
    for pdo in others:
        if not _clashes(pdo, chosen, needs):
            yield tuple(sorted((*chosen, pdo), key=lambda one: one.index))


def _clashes(pdo: OfferedPdo, chosen: Assignment, needs: Needs) -> bool:
    excluded = any(
        pdo.index == one.index or pdo.index in one.excludes or one.index in pdo.excludes
        for one in chosen
    )
    return excluded or (
        needs is OUTPUTS and not {*_addresses(chosen)}.isdisjoint(_addresses((pdo,)))
    )


def _edited(offered: Assignment, mappable: frozenset[Address], needs: Needs) -> Assignment:
    """Editable PDOs lose their limits, which then stay as set in the drive, and gain signals."""
    pdos = [
        replace(pdo, entries=tuple(one for one in pdo.entries if one.address not in LIMITS))
        if pdo.editable and needs is OUTPUTS
        else pdo
        for pdo in offered
    ]
    for name in needs.lacking(needs.wanted, offered):
        entry = Mapped(needs.address(name), needs.known[name].bits)
        if entry.address not in mappable:
            continue
        for place, pdo in reversed(list(enumerate(pdos))):
            room = max(pdo.room or _USUAL_ROOM, len(offered[place].entries))
            entries = pdo.entries
            if len(entries) >= room and name in needs.essential:
                entries = tuple(one for one in entries if needs.semantic(one.address))
            if pdo.editable and len(entries) < room:
                pdos[place] = replace(pdo, entries=(*entries, entry))
                break
    return tuple(pdos)


def _cost(pdos: Assignment, edited: bool, reassigned: bool, needs: Needs) -> tuple[int, ...]:
    sent = _addresses(pdos) if needs is OUTPUTS else []
    return (
        len(needs.lacking(needs.essential, pdos)),
        len(needs.lacking((needs.mode,), pdos)),
        sum(address in LIMITS for address in sent),
        *(len(needs.lacking((name,), pdos)) for name in needs.valued),
        edited,
        reassigned,
        sum(not needs.semantic(address) for address in sent),
        len(needs.lacking(needs.welcome, pdos)),
        len(pdos),
        sum(entry.bits for pdo in pdos for entry in pdo.entries),
    )

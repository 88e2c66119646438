"""What watches an axis: its brake, collision watchdog, absolute encoder and enable input."""

import math
from typing import NamedTuple

from msgspec.structs import asdict, replace

from servocell.config.compiled import (
    INT32_MAX,
    AbsoluteEncoder,
    Brake,
    CollisionWatchdog,
    ExternalEnable,
)
from servocell.config.errors import Place, shown
from servocell.config.motion import LINEAR, ROTARY, Motion
from servocell.config.pdo import input_bits
from servocell.config.profiles import Profile
from servocell.config.schema import AxisTable, BrakeTable, MachineFile

_BRAKE_DELAY_MS = 100
_LEAST_HOLD_COUNTS = 16  # encoders at rest wander by a few counts
_SETTLING_FACTOR = 5  # an axis settles by more than its noise as the brake takes the load


class Guards(NamedTuple):
    """One axis, with all that its guards are worked out from."""

    table: AxisTable
    profile: Profile
    motion: Motion
    file: MachineFile
    at: Place

    def brake(self, warnings: list[str]) -> Brake | None:
        at = self.at / "brake"
        if override := self.table.brake_override:
            here = self.at / "brake_override"
            if override.present:
                raise (here / "present").refuse(True, "must be false; use brake to declare one")
            if self.file.bus.unknown_slaves != "hold":
                raise here.error('is for a bench only, and needs bus.unknown_slaves = "hold"')
            return None
        own, inherited = self.table.brake, self.profile.file.brake
        changes = {key: value for key, value in asdict(own).items() if value is not None}
        brake = replace(inherited, **changes)
        if not brake.present:
            for key in "gravity_axis", "released_signal":
                if getattr(brake, key):
                    raise (at / key).error("needs a brake; add present = true")
            if changes and own.present is None:
                warnings.append(f"{at}: has no effect without present = true")
            return None
        if signal := brake.released_signal:
            self._check_mapped(signal.semantic, signal.bit, at / "released_signal")

        default = (ROTARY if self.motion.unit == "rad" else LINEAR).brake_hold
        default_counts = max(self._counts(default), _LEAST_HOLD_COUNTS)
        hold = _first(
            self._hold_counts(own, at),
            self._rad_counts(self.file.joint_unit_tolerances.hold_displacement_tolerance_rad),
            self._hold_counts(inherited, self.profile.at / "brake"),
            otherwise=default_counts,
        )
        settling = _SETTLING_FACTOR * max(hold, default_counts)
        if brake.settling_tolerance:
            settling = self._counts(brake.settling_tolerance)
            if settling < hold:
                raise (at / "settling_tolerance").refuse(
                    brake.settling_tolerance, f"must be at least the hold tolerance, {hold} counts"
                )
        return Brake(
            gravity_axis=bool(brake.gravity_axis),
            release_delay_ms=_first(brake.release_delay_ms, otherwise=_BRAKE_DELAY_MS),
            hold_delay_ms=_first(brake.hold_delay_ms, otherwise=_BRAKE_DELAY_MS),
            hold_tolerance_counts=hold,
            settling_tolerance_counts=settling,
            released_signal=brake.released_signal,
        )

    def collision_watchdog(self, warnings: list[str]) -> CollisionWatchdog | None:
        watchdog, at = self.table.collision_watchdog, self.at / "collision_watchdog"
        if watchdog is None:
            watchdog = self.profile.file.collision_watchdog
            at = self.profile.at / "collision_watchdog"
        if watchdog is None or watchdog.disabled:
            if watchdog and not watchdog.reason:
                raise (at / "reason").error("missing; say why the watchdog is disabled")
            why = f"disabled: {shown(watchdog.reason)}" if watchdog else "it has no thresholds"
            warnings.append(
                f"{self.at}: the collision watchdog of {shown(self.table.name)} is off ({why})"
            )
            return None
        if watchdog.torque_abs_max_raw is None or watchdog.sustained_cycles is None:
            raise at.error("needs torque_abs_max_raw and sustained_cycles, or disabled = true")
        self._check_mapped("torque", 0, at)
        widest = max(self.motion.max_target_lead, self.motion.following_error)
        return CollisionWatchdog(
            torque_abs_max_raw=watchdog.torque_abs_max_raw,
            following_error_counts_max=watchdog.following_error_counts_max
            or max(self._counts(widest), 1),
            sustained_cycles=watchdog.sustained_cycles,
            lag_allowance_ms=watchdog.lag_allowance_ms,
        )

    def encoder(self) -> AbsoluteEncoder | None:
        evidence = self.profile.file.coordinate_evidence
        if evidence is None:
            return None
        cyclic = evidence.source == "pdo"
        bits = evidence.bits or (32 if cyclic else 64)
        motion = self.motion
        ends = motion.min_position, motion.max_position, motion.home_position
        span = (max(ends) - min(ends)) * motion.counts_per_unit
        if span >= 2**bits:
            raise (self.at / "limits").error(
                f"the travel of {shown(self.table.name)} spans {span:.0f} counts, but its "
                f"{bits}-bit encoder repeats after {2**bits}, so two poses would read alike; "
                "shorten the travel"
            )
        in_rad = self.file.joint_unit_tolerances
        return AbsoluteEncoder(
            sdo=None if cyclic else evidence.anchor_source,
            bits=bits,
            validity_mask=evidence.validity_mask or 0,
            validity_value=evidence.validity_value or 0,
            sample_interval_ns=evidence.sample_interval_ns or self.file.cycle_ns,
            maximum_acquisition_duration_ns=evidence.maximum_acquisition_duration_ns
            or self.file.cycle_ns,
            maximum_acquisition_age_ns=evidence.maximum_acquisition_age_ns,
            maximum_physical_speed_counts_per_second=(
                evidence.maximum_physical_speed_counts_per_second
            ),
            maximum_feedback_error_counts=_first(
                self._rad_counts(in_rad.maximum_feedback_error_rad),
                otherwise=evidence.maximum_feedback_error_counts,
            ),
            maximum_anchor_error_counts=_first(
                self._rad_counts(in_rad.maximum_anchor_error_rad),
                otherwise=evidence.maximum_anchor_error_counts,
            ),
            start_alignment_floor_counts=_first(
                self._rad_counts(in_rad.start_alignment_floor_rad),
                otherwise=evidence.start_alignment_floor_counts,
            ),
        )

    def external_enable(self) -> ExternalEnable | None:
        enable = self.table.diagnostics.external_enable_input
        if enable:
            at = self.at / "diagnostics" / "external_enable_input"
            self._check_mapped("di", enable.bit_index, at)
        return enable

    def _check_mapped(self, semantic: str, bit: int, at: Place) -> None:
        mapped = input_bits(self.profile.file.ethercat)
        if semantic not in mapped:
            name = self.profile.compiled.name
            raise at.error(f"needs {shown(semantic)} in the tx_layout of the profile {name}")
        if bit >= mapped[semantic]:
            raise (at / "bit").refuse(bit, f"{semantic} has only {mapped[semantic]} bits")

    def _hold_counts(self, brake: BrakeTable, at: Place) -> int | None:
        if brake.hold_displacement_tolerance is None:
            return brake.hold_displacement_tolerance_counts
        if brake.hold_displacement_tolerance_counts is not None:
            raise at.error("give hold_displacement_tolerance in units or in counts, not both")
        return self._counts(brake.hold_displacement_tolerance)

    def _counts(self, distance: float) -> int:
        return min(math.floor(distance * self.motion.counts_per_unit), INT32_MAX)

    def _rad_counts(self, angle: float | None) -> int | None:
        return None if angle is None or self.motion.unit != "rad" else self._counts(angle)


def _first(*values: int | None, otherwise: int) -> int:
    return next((value for value in values if value is not None), otherwise)

"""A DC motor with its drive, friction, load, coupling and encoder."""

import math

import numpy as np

from stiction.kernel import clip, kernel
from stiction.records import Record, allocate, fill, layout
from stiction.sim.drive import DRIVE, demanded_torque, load_drive, receive, send
from stiction.sim.friction import BODY, ELEMENTS, load_body, move
from stiction.sim.motor_settings import MAX_CHANGES, Friction, MotorSettings
from stiction.sim.plant import PORTS, Plant
from stiction.sim.transmission import TRANSMISSION, bear, load_transmission, vary_friction
from stiction.sim.waves import WAVES, load_waves, waves_at

CONDITION = layout(at_s=float, friction=float, inertia=float, drive=float, load=float)

MOTOR = layout(
    ports=PORTS,
    step_s=float,
    random=np.uint64,
    drive=DRIVE,
    rotor=BODY,
    viscous=float,
    viscous_skew=float,
    drag=float,
    cogging=WAVES,
    transmission=TRANSMISSION,
    ripple=layout(share=float, rate=float, phase_rad=float),
    cold_extra=float,
    warm_up_s=float,
    load=layout(constant=float, spring=float, gravity=float, rest_position=float, rad_per_unit=float),
    coupled=bool,
    coupling=layout(stiffness=float, damping=float, half_gap=float),
    driven=BODY,  # The mass behind the coupling.
    brake_delay_s=float,
    encoder=layout(counts_per_unit=float, noise_counts=float, on_load=bool, jitter_s=float),
    encoder_error=WAVES,
    # The rig as it begins, then after each scheduled change, then one that never comes.
    conditions=(CONDITION, MAX_CHANGES + 2),
    condition=int,
)


def make(settings: MotorSettings, counts_per_unit: float, seed: int = 0) -> Plant:
    """The motor at rest. `seed` picks its jitter and noise."""
    state = allocate(MOTOR)
    friction, load, encoder = settings.friction, settings.load, settings.encoder
    load_drive(state["drive"], settings)
    load_body(state["rotor"], settings.inertia, friction)
    load_transmission(state["transmission"], friction)
    load_waves(state["cogging"], settings.cogging)
    load_waves(state["encoder_error"], encoder.error)
    if coupling := settings.coupling:
        load_body(state["driven"], coupling.inertia, Friction(coulomb=coupling.coulomb))
        fill(state, coupled=True, coupling=(coupling.stiffness, coupling.damping, coupling.backlash / 2))
    state["rotor"]["position"] = state["driven"]["position"] = settings.start_position
    fill(
        state,
        step_s=min(settings.step_s, settings.coupling_step_s, settings.bridge_step_s),
        random=np.random.SeedSequence(seed).generate_state(1, np.uint64)[0] | np.uint64(1),
        viscous=settings.viscous,
        viscous_skew=settings.viscous_skew,
        drag=settings.drag,
        ripple=(friction.ripple, friction.ripple_rate, friction.ripple_phase_rad),
        cold_extra=friction.cold_extra,
        warm_up_s=friction.warm_up_s,
        load=(load.constant, load.spring, load.gravity, load.rest_position, load.rad_per_unit),
        brake_delay_s=math.inf if settings.brake_delay_s is None else settings.brake_delay_s,
    )
    on_load = encoder.on_load and coupling is not None
    state["encoder"] = (counts_per_unit, encoder.noise_counts, on_load, encoder.jitter_s)
    _load_conditions(state["conditions"], settings)
    _take_up_load(state, settings)
    position = state["driven" if on_load else "rotor"]["position"]
    state["ports"]["position"][0] = position
    read = position + waves_at(state["encoder_error"], position) if encoder.error else position
    state["ports"]["count"][0] = math.floor(read * counts_per_unit + 0.5)
    state["ports"]["current_a"] = 0.0 * state["drive"]["amps_per_torque"]
    return Plant(state, advance, command_step=1.0 / (float(state["drive"]["steps"]) or math.inf))


def _take_up_load(state: Record, settings: MotorSettings) -> None:
    """A rig that has been standing has already sagged under its load."""
    load, rotor = settings.load, state["rotor"]
    away = settings.start_position - load.rest_position
    torque = load.constant + load.spring * away + load.gravity * math.sin(away * load.rad_per_unit)
    if (coupling := settings.coupling) and torque:
        state["driven"]["position"] -= (
            math.copysign(coupling.backlash / 2, torque) + torque / coupling.stiffness
        )
    locked = settings.friction.driven_loss * abs(torque)
    held = min(max(-torque, -rotor["backward"]["breakaway"] - locked), rotor["forward"]["breakaway"] + locked)
    rotor["bristle_force"], rotor["elements"]["force"] = held, held / ELEMENTS


def _load_conditions(conditions: Record, settings: MotorSettings) -> None:
    conditions[0] = (0.0, 1.0, 1.0, 1.0, 0.0)
    for slot, change in enumerate(sorted(settings.changes, key=lambda change: change.at_s), 1):
        conditions[slot] = conditions[slot - 1]
        for name in conditions.dtype.names:
            if (value := getattr(change, name)) is not None:
                conditions[slot][name] = value
    conditions["at_s"][len(settings.changes) + 1 :] = math.inf


@kernel
def advance(state: Record, duration_s: float) -> None:
    """Move on by `duration_s`."""
    ports = state.ports
    if ports.command[0] != state.drive.last_sent:
        send(state.drive, ports.command[0], ports.time_s, _chance(state))
    end_s = ports.time_s + duration_s
    if state.encoder.jitter_s:
        ports.count_age_s = min(0.5 * (1.0 + _chance(state)) * state.encoder.jitter_s, duration_s)
    _run_until(state, end_s - ports.count_age_s)
    body = state.driven if state.encoder.on_load else state.rotor
    ports.count[0] = _count(state, body.position)
    if ports.count_age_s:
        _run_until(state, end_s)
    ports.position[0], ports.speed[0] = body.position, body.speed
    ports.current_a[0] = state.drive.torque * state.drive.amps_per_torque


@kernel
def _run_until(state: Record, end_s: float) -> None:
    """In stretches that end where a command arrives or the rig changes."""
    ports = state.ports
    while ports.time_s < end_s:
        until_s = min(end_s, ports.time_s + 0.02, receive(state.drive, ports.time_s), _next_change_s(state))
        _integrate(state, until_s - ports.time_s)
        ports.time_s = until_s


@kernel
def _chance(state: Record) -> float:
    """An even draw from -1 to 1, by Marsaglia's xorshift."""
    bits = state.random
    bits ^= bits << np.uint64(13)
    bits ^= bits >> np.uint64(7)
    bits ^= bits << np.uint64(17)
    state.random = bits
    return float(bits) * 2.0**-63 - 1.0


@kernel
def _next_change_s(state: Record) -> float:
    """Make the changes that are due, and return when the next one is."""
    while state.conditions[state.condition + 1].at_s <= state.ports.time_s:
        old, new = state.conditions[state.condition], state.conditions[state.condition + 1]
        state.rotor.inertia *= new.inertia / old.inertia
        state.driven.inertia *= new.inertia / old.inertia
        state.load.constant += new.load - old.load
        state.drive.strength = new.drive
        state.condition += 1
    next_s: float = state.conditions[state.condition + 1].at_s
    return next_s


@kernel
def _integrate(state: Record, span_s: float) -> None:
    ports, drive, rotor = state.ports, state.drive, state.rotor
    steps = max(math.ceil(span_s / state.step_s - 1e-6), 1)
    step_s = span_s / steps
    scale = state.conditions[state.condition].friction
    if state.cold_extra:
        scale *= 1.0 + state.cold_extra * math.exp(-ports.time_s / state.warm_up_s)
    rotor.scale = state.driven.scale = scale
    uneven = state.transmission.varies or state.cogging.count > 0 or state.drag > 0.0
    held = ports.jammed or ports.time_s - drive.zero_since_s > state.brake_delay_s
    powered = 0.0 if ports.unpowered else 1.0
    back_emf = 0.0 if drive.floats and drive.command == 0.0 else powered * drive.back_emf
    # Of the winding's distance from its steady torque, `left` remains after a step, `mean` on average.
    left = mean = 0.0
    if drive.time_constant_s:
        left = math.exp(-step_s / drive.time_constant_s)
        mean = -math.expm1(-step_s / drive.time_constant_s) * drive.time_constant_s / step_s
    for _ in range(steps):
        demand = powered * demanded_torque(drive, rotor.speed, step_s)
        carried = _pull(state, step_s)
        torque = demand + mean * (drive.torque - demand) - carried
        if held:
            rotor.speed = rotor.acceleration = 0.0
        else:
            if state.ripple.share:
                angle = state.ripple.rate * _midway(rotor, step_s) + state.ripple.phase_rad
                rotor.scale = scale * (1.0 + state.ripple.share * math.sin(angle))
            skew = state.viscous_skew if rotor.speed > 0.0 else -state.viscous_skew
            viscous = state.viscous * (1.0 + skew) + (1.0 - mean) * back_emf
            if uneven:
                rotor.scale = rotor.scale if state.ripple.share else scale
                bear(state.transmission, rotor, carried)
                vary_friction(state.transmission, rotor, _midway(rotor, step_s), step_s)
                torque -= waves_at(state.cogging, _midway(rotor, step_s))
                viscous += state.drag * abs(rotor.speed)
            move(rotor, torque, viscous, step_s)
        steady = demand - back_emf * (rotor.speed - 0.5 * step_s * rotor.acceleration)
        drive.torque = steady + left * (drive.torque - steady)


@kernel
def _midway(body: Record, step_s: float) -> float:
    position: float = body.position + 0.5 * step_s * body.speed
    return position


@kernel
def _pull(state: Record, step_s: float) -> float:
    """The torque that holds the rotor back during this step. Moves the driven mass, if there is one."""
    load, coupling = state.load, state.coupling
    loaded_at = _midway(state.driven if state.coupled else state.rotor, step_s)
    torque: float = load.constant + load.spring * (loaded_at - load.rest_position)
    if load.gravity:
        torque += load.gravity * math.sin((loaded_at - load.rest_position) * load.rad_per_unit)
    if not state.coupled:
        return torque
    twist = _midway(state.rotor, step_s) - loaded_at
    twist -= clip(twist, -coupling.half_gap, coupling.half_gap)
    passed: float = coupling.stiffness * twist + coupling.damping * (state.rotor.speed - state.driven.speed)
    if coupling.half_gap and passed * twist <= 0.0:  # Teeth can only push.
        passed = 0.0
    move(state.driven, passed - torque, 0.0, step_s)
    return passed


@kernel
def _count(state: Record, position: float) -> int:
    encoder = state.encoder
    counts: float = (position + waves_at(state.encoder_error, position)) * encoder.counts_per_unit
    if encoder.noise_counts:
        # Three even draws sum to a variance of 1, in nearly a bell shape.
        counts += encoder.noise_counts * (_chance(state) + _chance(state) + _chance(state))
    return math.floor(counts + 0.5)

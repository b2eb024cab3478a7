"""Why each mutant of the guard that survives its tests does no harm."""

EXPLAINED = {
    "It is the same program: a sign is 1 or -1, and only the sign of a direction counts.": (
        "describe_observer: model.breakaway(1) -> model.breakaway(2)",
        "describe_observer: -1 -> -2",
        "speed_toward: wiring * sign -> wiring / sign",
        "wires_are_swapped: MOST_GAIN * sign -> MOST_GAIN / sign",
    ),
    "It is the same program: the two sides are never equal there, or both branches then give the same.": (
        "_check_stall: watch.wanted > 0.0 -> watch.wanted >= 0.0",
        "check_motion: position < guard.low -> position <= guard.low",
        "most_acceleration: drive > 0.0 -> drive >= 0.0",
        "limit_command: wanted > 0.0 -> wanted >= 0.0",
        "slowed_retreat: speed >= 0.0 -> speed > 0.0",
        "room_to_approach: sign > 0.0 -> sign >= 0.0",
        "most_braking: sign > 0.0 -> sign >= 0.0",
    ),
    "It is the same program: a floor keeps a divisor above zero.": (
        "most_kick: max(encoder_step(model, resolution), 1e-300) -> max(encoder_step(model, resolution), "
        "2e-300)",
    ),
    "It finds the same command, to more digits.": ("BISECTIONS: BISECTIONS = 11 -> BISECTIONS = 22",),
    "It takes the other end at a command or speed of exactly zero, or where the two are exactly alike.": (
        "follow_axis: observer.command > 0.0 -> observer.command >= 0.0",
        "is_inside: speed > 0.0 -> speed >= 0.0",
        "most_suspect: high.defied_s > low.defied_s -> high.defied_s >= low.defied_s",
    ),
    "It differs only where a figure equals its threshold to the last bit.": (
        "is_possible: guard.wild_score > WILD_SCORE -> guard.wild_score >= WILD_SCORE",
        "_check_speed: abs(position - watch.pace) <= guard.speed_limit * guard.period_s + guard.noise_band "
        "-> abs(position - watch.pace) < guard.speed_limit * guard.period_s + guard.noise_band",
        "_check_stall: abs(watch.wanted) >= level -> abs(watch.wanted) > level",
        "check_motion: hidden > DOUBTED_TRAVEL * (guard.high - guard.low) -> hidden >= DOUBTED_TRAVEL * "
        "(guard.high - guard.low)",
        "check_heat: watch.heat <= 1.0 -> watch.heat < 1.0",
        "most_push: run_out(end, speed, acceleration, held_s) <= room(end, position) -> run_out(end, speed,"
        " acceleration, held_s) < room(end, position)",
        "_fits: falling > 0.0 -> falling >= 0.0",
        "_is_stuck: drive <= max(load, holding) + 0.15 * end.friction -> drive < max(load, holding) + 0.15 "
        "* end.friction",
        "describe_envelope: sum(margins) > WIDEST_MARGINS * (high - low) -> sum(margins) >= WIDEST_MARGINS "
        "* (high - low)",
        "pulse_or_zero: effort >= 1.0 -> effort > 1.0",
        "watch_retreat: reversal.obeyed_s > SETTLING * observer.response_s -> reversal.obeyed_s >= SETTLING"
        " * observer.response_s",
        "is_inside: room_to_leave(envelope, behind, position, drive) <= left -> room_to_leave(envelope, "
        "behind, position, drive) < left",
        "describe_envelope: sum(margins) <= MOST_MARGINS * (high - low) -> sum(margins) < MOST_MARGINS * "
        "(high - low)",
        "most_kick: sum(_margins(envelope, limiter, kick * chatter, COMFORT)) > allowed -> "
        "sum(_margins(envelope, limiter, kick * chatter, COMFORT)) >= allowed",
        "_check_stall: watch.stalled_s > guard.stall_s -> watch.stalled_s >= guard.stall_s",
        "watch_load: credit > abs(load.recent) -> credit >= abs(load.recent)",
        "watch_load: abs(load.recent) > 0.5 * end.breakaway -> abs(load.recent) >= 0.5 * end.breakaway",
        "watch_retreat: direction * error > 0.0 -> direction * error >= 0.0",
        "watch_retreat: 0.0 < retreat <= 3.0 * reversal.lost -> 0.0 < retreat < 3.0 * reversal.lost",
        "_is_stuck: side.trusted.start_speed <= _slow_speed(limiter, end) -> side.trusted.start_speed < "
        "_slow_speed(limiter, end)",
        "_set_out_anew: abs(observer.count.speed) <= _slow_speed(limiter, end) -> abs(observer.count.speed)"
        " < _slow_speed(limiter, end)",
        "_credit_load: side.still_s <= SETTLING * limiter.observer.response_s -> side.still_s < SETTLING * "
        "limiter.observer.response_s",
        "wires_are_swapped: most_suspect(limiter).defied_s > limiter.reaction_s + SETTLING * "
        "observer.response_s -> most_suspect(limiter).defied_s >= limiter.reaction_s + SETTLING * "
        "observer.response_s",
        "_if_wires_are_swapped: credit > behind.end.breakaway -> credit >= behind.end.breakaway",
        "describe_end: friction + min(loads) < LEAST_BRAKE -> friction + min(loads) <= LEAST_BRAKE",
        "predict: least_resistance(end, shaft.position) < least_resistance(end, shaft.lightest) -> "
        "least_resistance(end, shaft.position) <= least_resistance(end, shaft.lightest)",
        "watch_load: load.outrun > threshold -> load.outrun >= threshold",
        "most_braking: room_to_leave(envelope, ahead, position, braking - ahead.braking) <= room(ahead, "
        "position) -> room_to_leave(envelope, ahead, position, braking - ahead.braking) < room(ahead, "
        "position)",
        "most_braking: room_to_approach(envelope, -sign, position, 0.0, braking - ahead.braking) <= "
        "room(behind, position) -> room_to_approach(envelope, -sign, position, 0.0, braking - "
        "ahead.braking) < room(behind, position)",
        "is_inside: room_to_approach(envelope, ahead.sign, position, abs(speed), acceleration) <= "
        "room(ahead, position) -> room_to_approach(envelope, ahead.sign, position, abs(speed), "
        "acceleration) < room(ahead, position)",
        "pulse_or_zero: _acceleration(shaft, end, push) <= (-end.braking / LONGEST_COAST if shaft.speed > "
        "0.0 else 0.0) -> _acceleration(shaft, end, push) < (-end.braking / LONGEST_COAST if shaft.speed > "
        "0.0 else 0.0)",
        "pulse_or_zero: trial > hard > 0.0 -> trial > hard >= 0.0",
    ),
}


def explain(mutant):
    return next((reason for reason, mutants in EXPLAINED.items() if mutant in mutants), None)

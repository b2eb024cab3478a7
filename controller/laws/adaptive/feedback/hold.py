"""The law's modes: coming to rest on a set-point, and staying there.

Under stiction an integrator hunts: it winds up until the axis breaks away, and the axis then jumps past.
So once the axis is stuck, the feedback lets go and friction does the holding. A soft contact is a spring,
which the PID's integral is slow to strain, so it gets a bias that takes out what error is left. Where that
is not enough, the axis gets one-tick impulses, whose size is corrected by how far each one moved it. On the
nearest count it is parked.
"""

import enum
import math

from stiction.controller.laws.adaptive.constants import Constants
from stiction.controller.laws.adaptive.prior import Scales
from stiction.controller.laws.interface import LawSetup
from stiction.controller.model.tuning import MotorModel
from stiction.kernel import clip, kernel
from stiction.records import Record, fill, layout

NEAREST = 0.55  # In counts. A set-point can lie half-way between two.
MOST_AVERAGED = 64.0
# After so many patiences of work the tolerance widens, so that a rig that cannot be placed is left in peace.
TIRING = 4.0
MOST_EXCESS = 0.1  # Of an impulse beyond breakaway: this much command, or the friction if that is more.
SLOWEST_BIAS = 0.05  # Of its full pace.
IDLE_LOAD = 0.25  # Of the running friction. A load under this needs no command to hold it.
FARTHEST = 15.0  # An error of more tick distances is left to the feedback.


class Mode(enum.IntEnum):
    TRACKING = 0  # The reference moves.
    SETTLING = 1  # It rests, and the feedback is still in charge.
    PLACING = 2  # The integral has let go. A bias and impulses take out the error.
    PARKED = 3  # The command is still.


HOLD = layout(
    mode=int,
    friction=float,
    tick_distance=float,
    count=float,
    noise=float,
    travel=float,  # Of the contact,
    softness=float,  # and from 0 for a rigid one to 1.
    springiness=float,  # The same, as far as the encoder can show it.
    stillness=float,  # How far an axis that is stuck may still seem to move,
    averaged=float,  # and over how many samples that is averaged out.
    reach=float,  # How far the axis may be pushed off before the feedback takes over.
    stuck_after=float,  # Ticks of standing still, before the feedback lets go.
    cycle=int,  # Ticks for an impulse to act and for its ringing to pass.
    threshold=(float, 2),  # The impulses that just move the axis, in breakaways: backward, forward.
    # Since the reference came to rest:
    integral=float,  # The PID's, at that time.
    ticks=int,  # In this mode.
    work=float,  # Ticks of not being parked, and a patience for each time that it was.
    still_ticks=int,  # Since the axis last moved,
    mean_error=float,  # and the mean error in that time.
    near_ticks=int,  # Since that came within the tolerance,
    mean_command=float,  # and the mean command in that time.
    settling_command=float,  # The mean of the latest commands.
    bias_pace=float,  # From 1. Each swing halves it, since the contact may be softer than tuned.
    side=float,  # Of the last error that stood out.
    released=bool,  # Parking with no command has been tried.
    escapes=int,
    offset=float,  # The load, less the model's.
    # Since the feedback let go:
    command=float,
    closest=float,  # The least error since the last impulse.
    widest=float,  # That all impulses together may leave.
    direction=float,  # In which the axis was last pushed.
    arrival=layout(direction=float, command=float),  # When that last brought it near.
    wait=int,
    start_error=float,  # Before the impulse that has yet to be judged, or zero.
    farthest=float,  # That it has moved the axis.
    misses=int,
)


def prepare_hold(
    hold: Record, constants: Constants, model: MotorModel, scales: Scales, setup: LawSetup
) -> None:
    """Fill a zeroed `HOLD`."""
    count = max(setup.resolution, 1e-3 * scales.tick_distance)
    lag_ticks, give = int(model.lag_s / setup.period_s), scales.travel / scales.tick_distance
    # The feedback can place a heavy axis or a soft contact by itself, so it is given time to.
    settling = constants.settling * (count / scales.tick_distance + give)
    softness = give / (give + constants.half_soft)
    cycle = lag_ticks + round(constants.impulse_ticks * clip(1.7 * math.sqrt(give), 1.0, 15.0))
    fill(
        hold,
        friction=scales.friction,
        tick_distance=scales.tick_distance,
        count=count,
        noise=model.noise,
        travel=scales.travel,
        softness=softness,
        springiness=softness * scales.travel / (scales.travel + 4.0 * count),
        stillness=0.5 * count + 4.0 * model.noise + min(model.presliding, count),
        averaged=min(cycle / 3.0 + MOST_AVERAGED * model.noise / count, MOST_AVERAGED),
        reach=1.5 * (count + 4.0 * model.noise + model.presliding + scales.tick_distance),
        stuck_after=lag_ticks + 3 + min(settling, constants.patience),
        cycle=cycle,
        threshold=constants.most_bias,
    )


@kernel
def hold_watch(
    hold: Record, constants: Record, cone: Record, error: float, applied: float, rests: bool
) -> None:
    """Take in the tick, and set the mode. `cone` is the inverse model, after `friction_cone`."""
    if not rests:
        hold.bias_pace, hold.side, hold.released = 1.0, 0.0, False
        hold.ticks = hold.still_ticks = hold.near_ticks = hold.escapes = 0
        hold.mode, hold.work, hold.offset = Mode.TRACKING.value, 0.0, 0.0
        return
    hold.still_ticks = 1 if abs(error - hold.mean_error) > hold.stillness else hold.still_ticks + 1
    if abs(error) > hold.stillness:
        recovery = 1.0 + constants.fast_pace if hold.still_ticks > hold.cycle else 1.0
        factor, hold.side = 0.5 if hold.side * error < 0.0 else recovery, error
        hold.bias_pace = clip(factor * hold.bias_pace, SLOWEST_BIAS, 1.0)
    samples = min(hold.still_ticks, hold.averaged)
    hold.mean_error += (error - hold.mean_error) / samples
    widening = max(hold.work / (TIRING * constants.patience), 1.0) ** 2
    tolerance = widening * math.hypot(NEAREST * hold.count, 2.0 * hold.noise / math.sqrt(samples))
    if hold.mode == Mode.PARKED:
        tolerance *= constants.unpark
    else:
        hold.work += 1.0
    hold.near_ticks = hold.near_ticks + 1 if abs(hold.mean_error) <= tolerance else 0
    hold.mean_command += (applied - hold.mean_command) / max(hold.near_ticks, 1)
    hold.settling_command += (applied - hold.settling_command) / min(hold.ticks + 1.0, hold.stuck_after)
    mode = _next_mode(hold, constants, cone, error)
    hold.ticks, hold.mode = hold.ticks + 1 if mode == hold.mode else 0, mode


@kernel
def _next_mode(hold: Record, constants: Record, cone: Record, error: float) -> int:
    if hold.mode >= Mode.PLACING:
        hold.closest = hold.closest if hold.start_error else min(hold.closest, abs(error))
        if abs(error) > min(hold.closest + hold.reach, hold.widest):
            # It bears a load that the model does not know, and that friction could not hold.
            hold.command += math.copysign(cone.running, error)
            hold.offset, hold.escapes, hold.work = hold.command - cone.load, hold.escapes + 1, 0.5 * hold.work
            return Mode.SETTLING.value
    if hold.near_ticks > 0.5 * constants.patience:
        return Mode.PARKED.value
    if hold.mode == Mode.PARKED:
        # After a long rest this is a new disturbance, and not more of the same.
        hold.work = hold.work + constants.patience if hold.ticks < 60.0 * constants.patience else 0.0
        hold.still_ticks = 0
        return Mode.SETTLING.value
    # Within backlash the feedback can buzz, and the axis is then never still until it is let go.
    buzzing = hold.ticks > constants.patience * (1.0 + 2.0 * hold.softness) and abs(error) < hold.reach
    stuck = hold.still_ticks >= hold.stuck_after and abs(error) < FARTHEST * hold.tick_distance + hold.reach
    lets_go = hold.mode == Mode.PLACING or ((buzzing or stuck) and not hold.near_ticks)
    return Mode.PLACING.value if lets_go else Mode.SETTLING.value


@kernel
def hold_bias(hold: Record, constants: Record, error: float) -> float:
    """This tick's change of the bias."""
    share = hold.bias_pace * constants.bias_gain * clip(error / hold.travel, -1.0, 1.0)
    return 0.0 if hold.near_ticks else float(share * hold.friction / hold.cycle)


@kernel
def _let_go(hold: Record, constants: Record, cone: Record, steady: float) -> None:
    """Choose the command with which to begin placing or to park."""
    # The mean of the commands that kept an axis in place balances its load, even if its contact creeps.
    if hold.mode == Mode.PARKED:
        hold.command = hold.mean_command
    else:
        hold.command = steady if hold.still_ticks >= hold.stuck_after else hold.settling_command
    hold.closest, hold.widest = math.inf, 2.0 * (abs(hold.mean_error) + hold.reach)
    hold.wait, hold.start_error, hold.misses = 0, 0.0, 0
    hold.direction = hold.arrival.direction = 0.0
    # The axis stands, so its load is within a breakaway of the command. A soft contact must keep its strain.
    beyond, slack = hold.command - cone.load, constants.most_bias * cone.breakaway * (1.0 - hold.springiness)
    hold.offset = clip(hold.offset, beyond - slack, beyond + slack)
    if hold.mode == Mode.PARKED and not (hold.released or hold.escapes):
        # A contact creeps under any command but its load, and with no load only zero is exactly that.
        give = min(hold.travel, constants.patience * hold.tick_distance) * abs(hold.command) / cone.running
        hold.released = abs(cone.load + hold.offset) < IDLE_LOAD * cone.running and give < 0.5 * hold.count
        hold.command = 0.0 if hold.released else hold.command


@kernel
def hold_command(hold: Record, constants: Record, cone: Record, steady: float, obeyed: int) -> float:
    """This tick's command, once the feedback has let go. `steady` is what that would go on giving.

    The guard has let the last `obeyed` commands through as they were.
    """
    if hold.ticks == 0:
        _let_go(hold, constants, cone, steady)
    if hold.start_error:
        hold.wait -= 1
        gone = math.copysign(1.0, hold.start_error) * (hold.start_error - hold.mean_error)
        hold.farthest = max(hold.farthest, gone)
        if hold.wait == hold.cycle // 2:
            hold.still_ticks = 0  # The impulse may have moved the axis by less than the noise.
        if hold.wait <= 0 and obeyed < hold.cycle:
            hold.start_error = 0.0  # An impulse that the guard cut says nothing of the threshold.
        elif hold.wait <= 0:
            _judge_impulse(hold, constants, cone)
    if hold.near_ticks == 1:
        # A contact that creeps swings to and fro under a bias, and the middle of that balances its load.
        if hold.direction * hold.arrival.direction < 0.0:
            hold.command = 0.5 * (hold.command + hold.arrival.command)
            hold.bias_pace = max(0.5 * hold.bias_pace, SLOWEST_BIAS)
        hold.arrival.direction, hold.arrival.command = hold.direction, hold.command
    if hold.mode == Mode.PARKED or hold.start_error or hold.near_ticks:
        return float(hold.command)
    error, centre = hold.mean_error, cone.load + hold.offset
    most = min(2.0 * hold.softness, constants.most_bias) * cone.running / (1.0 + hold.escapes)
    direction = hold.direction = math.copysign(1.0, error)
    if hold.travel > 0.5 * hold.count and direction * (hold.command - centre) < 0.999 * most:
        change = abs(hold_bias(hold, constants, error))
        hold.command += direction * min(change, most - direction * (hold.command - centre))
    elif hold.still_ticks >= hold.cycle // 2:
        hold.command = clip(hold.command, centre - most, centre + most)  # So that friction stops it again.
        return float(centre + direction * _impulse(hold, constants, cone))
    return float(hold.command)


@kernel
def _impulse(hold: Record, constants: Record, cone: Record) -> float:
    """Its size. One of `x` frictions beyond the threshold moves the axis by `x*(1 + x)/2` tick distances."""
    error = hold.mean_error
    excess = math.sqrt(0.25 + 2.0 * constants.impulse_gain * abs(error) / hold.tick_distance) - 0.5
    excess = min(excess, max(1.0, MOST_EXCESS / hold.friction))
    hold.start_error, hold.farthest, hold.wait = error, 0.0, hold.cycle + int(excess)
    hold.closest = 2.0 * (abs(error) + hold.reach)  # Going too far is no escape.
    return float(hold.threshold[int(error > 0.0)] * cone.breakaway + excess * hold.friction)


@kernel
def _judge_impulse(hold: Record, constants: Record, cone: Record) -> None:
    """Correct the threshold and the load by how far the last impulse moved the axis."""
    error, direction = abs(hold.start_error), math.copysign(1.0, hold.start_error)
    wanted, moved = constants.impulse_gain * error, error - direction * hold.mean_error
    hold.misses = hold.misses + 1 if moved < 0.25 * wanted else 0
    change = clip(constants.impulse_gain * (wanted - moved) / max(hold.tick_distance, wanted), -0.15, 0.15)
    change = (change + constants.impulse_growth * hold.misses) * hold.friction / cone.breakaway
    side = int(direction > 0.0)
    hold.threshold[side], hold.start_error = clip(hold.threshold[side] + change, 0.0, 2.0), 0.0
    # An axis that goes and comes back is pushed by a load, or by a soft contact.
    if hold.farthest - moved > 0.5 * hold.count and direction * hold.offset < cone.breakaway:
        shift = 5.0 * constants.impulse_growth * direction * cone.running
        hold.offset += shift
        hold.command += shift

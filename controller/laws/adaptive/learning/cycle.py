"""Iterative learning, on any stretch of the reference that has been run before.

Each tick leaves a note of the command that the model lacked there. When the reference comes to a stretch that
it has been through, the notes of the latest pass are added to the command. Elsewhere nothing is added, so a
change of cycle leaves the model to act alone.
"""

from stiction.controller.laws.adaptive.basis import Term
from stiction.controller.laws.interface import AHEAD, NOW
from stiction.kernel import kernel
from stiction.records import Floats, Record, layout

TICKS = 8192  # That are remembered. A power of two.
SHORTEST = 40  # Ticks in a cycle. A note is complete only once the lag has passed.
LOOK_TICKS = 4  # Between searches, which are slow. The reference is known for longer ahead.

CYCLE = layout(
    tolerance=float,  # Within which two references are the same.
    pace=float,  # Of the learning, up to 1.
    tick=int,
    length=int,  # Ticks since this stretch was last run, or 0.
    ahead=(float, TICKS),  # The far end of the reference's window, at each tick.
    notes=(float, TICKS),
    errors=(float, 2),  # One and two ticks ago.
)


@kernel
def _repeats(cycle: Record, reference: Floats, length: int) -> bool:
    for back in range(AHEAD + 1):
        then = cycle.ahead[(cycle.tick - length - back) % TICKS]
        if abs(then - reference[NOW + AHEAD - back]) > cycle.tolerance:
            return False
    return True


@kernel
def cycle_recall(cycle: Record, history: Record, signals: Record) -> float:
    """What to add to this tick's command."""
    reference = signals.reference[0]
    cycle.tick = cycle.tick + 1 if history.age > 1 else 0
    cycle.ahead[cycle.tick % TICKS] = reference[NOW + AHEAD]
    if not (0 < cycle.length <= cycle.tick and _repeats(cycle, reference, cycle.length)):
        cycle.length = 0
        moves = abs(reference[NOW + AHEAD] - reference[NOW]) > cycle.tolerance
        looks = moves and cycle.tick % LOOK_TICKS == 0
        for length in range(SHORTEST, min(cycle.tick, TICKS) - AHEAD if looks else 0):
            if _repeats(cycle, reference, length):
                cycle.length = length
                break
    then, notes = cycle.tick - cycle.length, cycle.notes
    # Each pass blurs the notes a little, so that what is too fast to be learned cannot build up.
    blurred = 0.25 * (notes[(then - 1) % TICKS] + 2.0 * notes[then % TICKS] + notes[(then + 1) % TICKS])
    return float(blurred) if cycle.length else 0.0


@kernel
def cycle_note(
    cycle: Record, history: Record, weight: Floats, gain: float, added: float, correction: float, error: float
) -> None:
    """Note what was `added`, and the share `gain` of the feedback and of the push that made the error."""
    cycle.notes[cycle.tick % TICKS] = added + gain * correction
    last, before = cycle.errors[0], cycle.errors[1]
    cycle.errors[0], cycle.errors[1] = error, last
    if history.ready and history.obeyed > history.delay + 2:
        push = weight[Term.INERTIA.value] * (error - 2.0 * last + before) / history.period_s**2
        push += weight[Term.VISCOUS.value] * 0.5 * (error - before) / history.period_s
        # The push is centred on the last sample, and a command on the middle of the tick that it acts in.
        ago = history.delay + history.part + 1.5
        cycle.notes[(cycle.tick - int(ago)) % TICKS] += gain * push * (1.0 - ago % 1.0)
        cycle.notes[(cycle.tick - int(ago) - 1) % TICKS] += gain * push * (ago % 1.0)

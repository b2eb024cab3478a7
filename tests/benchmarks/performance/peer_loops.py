"""One peer's 10 ms loop with an empty body, as a process of its own. Prints each tick's lateness."""

import json
import sys
import time

from stiction.controller.runtime.processes import realtime

PERIOD_S = 0.01


def plain_sleep(ticks):
    deadline_s = time.monotonic()
    for _ in range(ticks):
        deadline_s += PERIOD_S
        time.sleep(max(deadline_s - time.monotonic(), 0.0))
        yield time.monotonic() - deadline_s


# The next two count each period from the last waking, so they drift. That is not held against them:
# each tick is judged against the deadline that the library set for it.
def rate_limiter(ticks):
    from loop_rate_limiters import RateLimiter

    limiter = RateLimiter(1.0 / PERIOD_S)
    for _ in range(ticks):
        deadline_s = limiter.next_tick
        limiter.sleep()
        yield time.perf_counter() - deadline_s


def soft_realtime_loop(ticks):
    from opensourceleg.utilities import SoftRealtimeLoop

    loop = iter(SoftRealtimeLoop(PERIOD_S, report=False))
    next(loop)
    for _ in range(ticks):
        deadline_s = loop.iteration_start_time + PERIOD_S
        next(loop)
        yield time.monotonic() - deadline_s


PEERS = {
    "time.sleep": plain_sleep,
    "loop-rate-limiters": rate_limiter,
    "SoftRealtimeLoop": soft_realtime_loop,
}


def main(name, ticks, rights):
    peer = PEERS[name]
    list(peer(1))
    if rights == "real-time" and (refused := realtime.lock_memory() + realtime.raise_priority()):
        sys.exit(f"The system refused {refused}.")
    began_s, used_s = time.monotonic(), time.process_time()
    late_s = list(peer(int(ticks)))
    cpu_share = (time.process_time() - used_s) / (time.monotonic() - began_s)
    print(json.dumps({"late_us": [1e6 * each for each in late_s], "cpu_share": cpu_share}))


if __name__ == "__main__":
    main(*sys.argv[1:])

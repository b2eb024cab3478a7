"""From a [sim] table to the plant that it describes."""

from stiction.sim import motor
from stiction.sim.plant import Plant
from stiction.sim.settings import PlantSettings


def make_plant(settings: PlantSettings, counts_per_unit: float, seed: int = 0) -> Plant:
    """The plant at rest. `seed` picks its jitter and noise."""
    return motor.make(settings, counts_per_unit, seed)

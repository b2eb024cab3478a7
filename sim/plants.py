"""From a [sim] table to the plant that it describes."""

from stiction.sim import motor, paper, scara
from stiction.sim.plant import Plant
from stiction.sim.settings import PaperSettings, PlantSettings, ScaraSettings


def make_plant(settings: PlantSettings, counts_per_unit: float, seed: int = 0) -> Plant:
    """The plant at rest. `seed` picks its jitter and noise."""
    if isinstance(settings, PaperSettings):
        return paper.make(settings, seed)
    if isinstance(settings, ScaraSettings):
        return scara.make(settings, seed)
    return motor.make(settings, counts_per_unit, seed)

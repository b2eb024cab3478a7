"""The rig file's [sim] table. Its key `plant` says which of these it is."""

from typing import TypeAlias

from stiction.sim.motor_settings import MotorSettings
from stiction.sim.paper import PaperSettings
from stiction.sim.scara import ScaraSettings

__all__ = ["MotorSettings", "PaperSettings", "PlantSettings", "ScaraSettings"]

PlantSettings: TypeAlias = MotorSettings | PaperSettings | ScaraSettings

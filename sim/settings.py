"""The rig file's [sim] table. Its key `plant` says which of these it is."""

from typing import TypeAlias

from stiction.sim.motor_settings import MotorSettings

__all__ = ["MotorSettings", "PlantSettings"]

PlantSettings: TypeAlias = MotorSettings

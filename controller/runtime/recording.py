"""Recordings: MCAP files with a run's settings and one message a tick. See docs/recordings.md."""

from stiction.controller.runtime.recording_reader import Recording
from stiction.controller.runtime.recording_writer import Recorder

__all__ = ["Recorder", "Recording"]

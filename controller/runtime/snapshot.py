"""All of the loop's and the law's state at one tick: where a replay starts."""

import io
from dataclasses import dataclass

import numpy as np

from stiction.records import Floats


@dataclass(frozen=True)
class Snapshot:
    """The records' own bytes, which only the release that wrote them can interpret."""

    core: bytes
    law: bytes
    table: Floats

    def encode(self) -> bytes:
        file = io.BytesIO()
        np.savez(
            file,
            core=np.frombuffer(self.core, np.uint8),
            law=np.frombuffer(self.law, np.uint8),
            table=self.table,
        )
        return file.getvalue()

    @classmethod
    def decode(cls, content: bytes) -> "Snapshot":
        with np.load(io.BytesIO(content)) as arrays:
            return cls(arrays["core"].tobytes(), arrays["law"].tobytes(), arrays["table"])

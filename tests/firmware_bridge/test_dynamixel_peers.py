"""The maker's SDK against our frames and emulator, and BAM's model of an XL330 behind our driver."""

import contextlib

import dynamixel_sdk as sdk
from hypothesis import given
from hypothesis import strategies as st

from stiction.firmware_bridge.devices.dynamixel import frames
from stiction.firmware_bridge.devices.dynamixel.frames import Error, Instruction
from stiction.hil.emulator import Emulator
from stiction.hil.scenario import parse_fault
from tests.benches import GEARMOTOR
from tests.benchmarks.links import FIRST_ARM, tune_and_swing
from tests.benchmarks.rigs.outside import draw_outside
from tests.rigs import eventually

MAKER = sdk.Protocol2PacketHandler()
ids, addresses = st.integers(0, 252), st.integers(0, 661)
# Runs of these need stuffing.
payloads = st.lists(st.sampled_from([b"\xff", b"\xfd", b"\xff\xff\xfd", b"\0", b"\x55"]), max_size=8).map(
    b"".join
)


class Tape(sdk.PortHandler):
    """A port that keeps what the SDK writes, and has `waiting` for it to read."""

    def __init__(self, waiting=b""):
        super().__init__("tape")
        self.written, self.waiting = b"", waiting

    def clearPort(self):
        pass

    def writePort(self, packet):
        self.written += bytes(packet)
        return len(packet)

    def readPort(self, length):
        taken, self.waiting = self.waiting[:length], self.waiting[length:]
        return taken

    def isPacketTimeout(self):
        return not self.waiting


class PatientPort(sdk.PortHandler):
    """The emulator is a process on a busy host, and the SDK would wait only 34 ms for it."""

    def setPacketTimeout(self, length):
        self.setPacketTimeoutMillis(5000)


@given(servo=ids, address=addresses, size=st.integers(1, 300))
def test_our_pings_and_reads_are_the_makers(servo, address, size):
    tape = Tape()
    MAKER.ping(tape, servo)
    MAKER.readTx(tape, servo, address, size)
    assert tape.written == frames.packet(servo, Instruction.PING) + frames.read_packet(servo, address, size)


@given(
    servo=ids, address=addresses, data=st.binary(min_size=1, max_size=8).filter(lambda data: 0xFD not in data)
)
def test_our_writes_are_the_makers(servo, address, data):
    MAKER.writeTxOnly(tape := Tape(), servo, address, len(data), list(data))
    assert tape.written == frames.write_packet(servo, address, data)


@given(data=payloads)
def test_our_stuffing_is_the_makers(data):
    stuffed = MAKER.addStuffing([*frames.HEADER, 1, len(data) + 3, 0, Instruction.WRITE, *data, 0, 0])
    ours = frames.packet(1, Instruction.WRITE, data)
    assert ours[:-2] == bytes(stuffed[:-2])
    assert int.from_bytes(ours[-2:], "little") == MAKER.updateCRC(0, stuffed, len(stuffed) - 2)


@given(servo=ids, data=payloads, junk=st.binary(max_size=5).filter(lambda junk: 0xFF not in junk))
def test_the_maker_reads_a_status_as_we_do(servo, data, junk):
    heard = junk + frames.packet(servo, Instruction.STATUS, b"\x80" + data)
    assert MAKER.readRx(Tape(heard), servo, len(data)) == (list(data), sdk.COMM_SUCCESS, 0x80)
    assert list(frames.statuses(heard)) == [(servo, 0, True, data, len(heard))]


def test_the_manuals_examples():
    assert frames.packet(frames.BROADCAST, Instruction.PING) == bytes.fromhex("FFFFFD00 FE 0300 01 3142")
    [status] = frames.statuses(bytes.fromhex("FFFFFD00 01 0800 55 00 A6000000 8CC0"))
    assert int.from_bytes(status.data, "little") == 166


def test_the_makers_sdk_drives_the_emulator():
    with (
        Emulator(GEARMOTOR.sim, GEARMOTOR.rig, "dynamixel", faults=[parse_fault("neighbour")]) as emulator,
        contextlib.ExitStack() as held,
    ):
        port = PatientPort(emulator.settings.port)
        assert port.setBaudRate(1_000_000)
        held.callback(port.closePort)

        def write(address, size, value):
            data = list(value.to_bytes(size, "little", signed=True))
            result, error = MAKER.writeTxRx(port, 1, address, size, data)
            assert result == sdk.COMM_SUCCESS
            return error

        def read(address, size):
            data, result, error = MAKER.readTxRx(port, 1, address, size)
            assert (result, error) == (sdk.COMM_SUCCESS, 0)
            return int.from_bytes(data, "little", signed=True)

        assert MAKER.ping(port, 1) == (1020, sdk.COMM_SUCCESS, 0)
        assert MAKER.broadcastPing(port) == ({1: [1020, 48], 2: [1020, 48]}, sdk.COMM_SUCCESS)
        assert (read(11, 1), read(144, 2)) == (3, 120)
        assert write(64, 1, 1) == write(116, 4, 3500) == 0
        eventually(lambda: read(132, 4) > 3200)
        assert (write(11, 1, 16), write(132, 4, 0), write(116, 2, 0)) == (Error.ACCESS, Error.ACCESS, 5)

        assert write(64, 1, 0) == write(11, 1, 16) == 0 and read(100, 2) == 885
        assert write(100, 2, 886) == Error.DATA_LIMIT and write(100, 2, 0) == write(64, 1, 1) == 0
        goals, positions = sdk.GroupSyncWrite(port, MAKER, 100, 2), sdk.GroupSyncRead(port, MAKER, 132, 4)
        assert goals.addParam(1, list((-400).to_bytes(2, "little", signed=True))) and not goals.txPacket()
        eventually(lambda: read(132, 4) < -5000)
        assert positions.addParam(1) and positions.addParam(2) and positions.txRxPacket() == sdk.COMM_SUCCESS
        assert positions.getData(1, 132, 4) > 2**31 and read(124, 2) == -400

        assert write(98, 1, 1) == 0
        eventually(lambda: emulator.truth().command == 0)
        assert (read(98, 1), write(100, 2, 0), write(98, 1, 0)) == (-1, Error.DATA_RANGE, 0)
        assert write(100, 2, 0) == 0
        eventually(lambda: abs(emulator.truth().speed) < 1e-3)
        assert MAKER.reboot(port, 1) == (sdk.COMM_SUCCESS, 0)
        awake_s = emulator.truth().time_s + 0.31
        eventually(lambda: emulator.truth().time_s > awake_s)
        assert (read(64, 1), read(11, 1)) == (0, 16) and 0 <= read(132, 4) < 4096


def test_bams_xl330_with_an_arm_tunes_and_runs():
    findings, outcome, rms_error, truth = tune_and_swing(draw_outside(FIRST_ARM))
    assert str(findings.watchdog).startswith("proved")
    assert outcome.trip is None and outcome.rows["fresh"].all() and rms_error < 0.01
    assert -1.5 < truth.lowest < -0.58 and 0.58 < truth.highest < 1.5 and truth.command == 0

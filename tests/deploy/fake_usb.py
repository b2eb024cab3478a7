"""USB serial adapters in a scratch /sys, on which the real udev runs the installed rules."""

import os
import shutil
import stat

from tests.deploy.scratch import PLAIN, mounted, run

_MAJOR = 188


class Bus:
    def __init__(self, folder, root):
        self.sys, self.dev, self.run = folder / "sys", folder / "dev", folder / "run"
        for made in (self.sys / "dev/char", self.dev, self.run):
            made.mkdir(parents=True)
        os.mknod(self.dev / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        (self.dev / "fd").symlink_to("/proc/self/fd")
        folders = {
            "/etc/udev/rules.d": root / "etc/udev/rules.d",
            "/sys": self.sys,
            "/run": self.run,
            "/dev": self.dev,
        }
        self.prefix = [*mounted(folders), "env", "SYSTEMD_DEVICE_VERIFY_SYSFS=0"]
        self._host = self._device(self.sys / "devices/platform/host", "bus/platform")

    def plug(self, number, socket, vendor, serial=None):
        """Make ttyUSB`number` appear. Returns its properties, and what udev wrote to its latency timer."""
        place = self._host / f"1-{socket}"
        shutil.rmtree(place, ignore_errors=True)
        named = {"serial": serial} if serial else {}
        usb = self._device(place, "bus/usb", "DEVTYPE=usb_device", idVendor=vendor, idProduct="6001", **named)
        interface = self._device(
            usb / f"{usb.name}:1.0",
            "bus/usb",
            "DEVTYPE=usb_interface",
            bInterfaceClass="ff",
            bInterfaceNumber="00",
        )
        name = f"ttyUSB{number}"
        port = self._device(interface / name, "bus/usb-serial", port_number="0", latency_timer="")
        tty = self._device(
            port / "tty" / name, "class/tty", f"MAJOR={_MAJOR}\nMINOR={number}\nDEVNAME={name}"
        )
        (tty / "device").symlink_to("../..")
        (self.sys / f"dev/char/{_MAJOR}:{number}").symlink_to(os.path.relpath(tty, self.sys / "dev/char"))
        os.mknod(self.dev / name, stat.S_IFCHR, os.makedev(_MAJOR, number))
        said = run(*self.prefix, "udevadm", "test", f"/sys/{tty.relative_to(self.sys)}", env=PLAIN)
        found = dict(
            line.split("=", 1) for line in said.splitlines() if line.partition("=")[0].isidentifier()
        )
        return found, (port / "latency_timer").read_text().strip()

    def _device(self, folder, subsystem, uevent="", **attributes):
        for made in (folder, self.sys / subsystem):
            made.mkdir(parents=True, exist_ok=True)
        (folder / "subsystem").symlink_to(os.path.relpath(self.sys / subsystem, folder))
        for name, value in {"uevent": uevent, **attributes}.items():
            (folder / name).write_text(f"{value}\n")
        return folder

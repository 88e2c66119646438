"""Checks of the network interface that the drives are wired to."""

from servocell.bus.ethercat.datagram import ETHERTYPE
from servocell.cli.host.ethtool import Query
from servocell.cli.host.finding import Finding, Fix, Verdict, anywhere, ok
from servocell.cli.host.system import System

_IFF_UP = 1
_ETHERNET = "1"
_FLAG_LRO = 1 << 15
_ALL_PROTOCOLS = 3
_AT_BOOT = "It lasts until the next boot; a .link file in /etc/systemd/network keeps it."


def presence(system: System, name: str | None) -> Finding:
    lines = system.text("proc/net/dev").splitlines()
    names = {line.partition(":")[0].strip() for line in lines if ":" in line} - {"lo"}
    if name in names:
        return ok(f"{name} exists")
    known = ", ".join(sorted(names)) or "none"
    fix = anywhere(f"Name the drives' port with --interface. This host has: {known}.")
    if name is None:
        return Finding(Verdict.WARNING, "no interface was named, so none was checked", fix)
    return Finding(Verdict.FAILED, f"{name!r} is not a network port of this host", fix)


def link(system: System, name: str) -> Finding:
    folder = system.root / "sys/class/net" / name
    wired = Fix(
        "Wire the drives to a PCIe or built-in Ethernet port of their own.",
        "Wire the drives to the built-in port, eth0, and use Wi-Fi or USB for your network.",
    )
    if system.text(folder / "type") != _ETHERNET or (folder / "wireless").exists():
        return Finding(Verdict.FAILED, f"{name} is not wired Ethernet", wired)
    if not int(system.text(folder / "flags"), 16) & _IFF_UP:
        return Finding(Verdict.FAILED, f"{name} is down", anywhere(f"Run 'ip link set {name} up'."))
    if system.text(folder / "carrier") != "1":
        fix = anywhere("Power the first drive, and plug the cable into its IN port.")
        return Finding(Verdict.FAILED, f"{name} has no link", fix)
    if not (folder / "device").exists():
        return Finding(Verdict.WARNING, f"{name} is virtual, which serves only an emulator", wired)
    if any(part.startswith("usb") for part in (folder / "device").resolve().parts):
        return Finding(Verdict.FAILED, f"{name} is on USB, which delays frames unevenly", wired)
    speed, duplex = system.text(folder / "speed"), system.text(folder / "duplex")
    detail = f"{name} runs at {speed} Mbit/s, {duplex} duplex"
    if (speed, duplex) != ("100", "full"):
        fix = anywhere(
            "Slaves link at 100 Mbit/s, full duplex. Check that this is their port, with no switch "
            "in between."
        )
        return Finding(Verdict.WARNING, detail, fix)
    return ok(detail)


def coalescing(system: System, name: str) -> Finding:
    if (words := system.ethtool(name, Query.COALESCING)) is None:
        return ok("its driver has none")
    rx_us, rx_frames, adaptive = words[0], words[1], words[9]
    # With a count of one frame, the interrupt comes at once whatever the time is set to.
    if (rx_us and rx_frames != 1) or adaptive:
        settings = "adaptive-rx off " * bool(adaptive)
        fix = Fix(
            f"Run 'ethtool -C {name} {settings}rx-usecs 0'. {_AT_BOOT}",
            f"Run 'ethtool -C {name} {settings}rx-usecs 0', adding 'rx-frames 1' on a Pi 4. "
            + _AT_BOOT,
        )
        detail = "adaptive" if adaptive else f"rx-usecs is {rx_us}"
        return Finding(Verdict.FAILED, f"{name} holds replies back ({detail})", fix)
    return ok("replies are passed on at once")


def offloads(system: System, name: str) -> Finding:
    gro, flags = system.ethtool(name, Query.GRO), system.ethtool(name, Query.FLAGS)
    merging = {"gro": gro and gro[0], "lro": flags and flags[0] & _FLAG_LRO}
    if on := [feature for feature, active in merging.items() if active]:
        fix = anywhere(f"Run 'ethtool -K {name} {' off '.join(on)} off'. {_AT_BOOT}")
        return Finding(Verdict.WARNING, f"{name} batches what it receives ({', '.join(on)})", fix)
    return ok("none on receiving")


def power_saving(system: System, name: str) -> Finding:
    eee = system.ethtool(name, Query.EEE)
    if eee and eee[4]:
        advice = f"Run 'ethtool --set-eee {name} eee off' after each boot"
        fix = Fix(f"{advice}.", f"{advice}, or add 'dtparam=eee=off' to /boot/firmware/config.txt.")
        return Finding(Verdict.WARNING, f"{name} may doze between frames (EEE)", fix)
    return ok("off")


def users(system: System, name: str) -> Finding:
    folder = system.root / "sys/class/net" / name
    index = system.text(folder / "ifindex")
    protocols = {int(row[3], 16) for row in system.rows("proc/net/packet")[1:] if row[4] == index}
    networkd = system.optional(f"run/systemd/netif/links/{index}")
    leave_alone = (
        f"Run 'nmcli device set {name} managed no', and to keep it so put '[keyfile]' and "
        f"'unmanaged-devices=interface-name:{name}' in /etc/NetworkManager/conf.d/ethercat.conf."
    )
    uses = (
        (
            Verdict.FAILED,
            (folder / "master").exists(),
            "it is part of a bridge or bond",
            f"Run 'ip link set {name} nomaster'.",
        ),
        (
            Verdict.FAILED,
            any(row[0] == name for row in system.rows("proc/net/route")),
            "it carries IP traffic",
            "Make sure that this is the drives' port and not your network's, then take its "
            "address out of the network settings.",
        ),
        (
            Verdict.FAILED,
            any(row[0] == "ec_master" for row in system.rows("proc/modules")),
            "IgH's EtherCAT master is loaded",
            "Run 'systemctl disable --now ethercat'.",
        ),
        (
            Verdict.WARNING,
            "managed=true" in system.optional(f"run/NetworkManager/devices/{index}").split(),
            "NetworkManager may reset it",
            leave_alone,
        ),
        (
            Verdict.WARNING,
            networkd and "ADMIN_STATE=unmanaged" not in networkd.split(),
            "systemd-networkd may reset it",
            "Give it a .network file with 'Unmanaged=yes' under [Link].",
        ),
        (
            Verdict.WARNING,
            any(row[-1] == name for row in system.rows("proc/net/if_inet6")),
            "IPv6 sends frames of its own on it",
            f"Put 'net/ipv6/conf/{name}/disable_ipv6 = 1' in /etc/sysctl.d/60-servocell.conf and "
            "run 'sysctl --system'.",
        ),
        (
            Verdict.WARNING,
            protocols & {ETHERTYPE, _ALL_PROTOCOLS},
            "a master, a DHCP client or a capture has it open",
            "Unless that is rt-core, end it; 'ss -0 -p' names it.",
        ),
    )
    if not (found := [use for use in uses if use[1]]):
        return ok(f"nothing else uses {name}")
    verdicts, _, details, advice = zip(*found, strict=True)
    return Finding(verdicts[0], f"{name}: {'; '.join(details)}", anywhere(" ".join(advice)))

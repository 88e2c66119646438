import os
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from servocell import pki
from servocell.cli.host import ethtool, hostcheck, wakeup
from servocell.cli.host.ethtool import Query
from servocell.cli.host.system import Needs, System
from tests.network import lacking, veth_namespace

CPU = "sys/devices/system/cpu"
NET = "sys/class/net/enp2s0"
CLOCK = "sys/devices/system/clocksource/clocksource0/current_clocksource"
RUNTIME = "proc/sys/kernel/sched_rt_runtime_us"
PACKET = "sk RefCnt Type Proto Iface R Rmem User Inode\n0 3 3 {} {} 1 0 0 1"
LIMITS = """\
Limit                     Soft Limit           Hard Limit           Units
Max locked memory         {0:20} {0:20} bytes
Max realtime priority     {1:20} {1:20}
"""
TUNED = {
    "proc/sys/kernel/osrelease": "6.12.0-rt-amd64",
    "proc/sys/kernel/version": "#1 SMP PREEMPT_RT Debian",
    "proc/sys/kernel/sched_rt_period_us": "1000000",
    RUNTIME: "-1",
    "proc/self/status": "Name:\trtctl\nCapEff:\t000001ffffffffff",
    "proc/self/limits": LIMITS.format("8388608", "0"),
    "proc/1/task/1/comm": "systemd",
    "proc/interrupts": """\
           CPU0       CPU1       CPU2       CPU3
 11:        900        900        900        900     GICv2  30 Level     arch_timer
 24:        500          0          0          7   PCI-MSI 1-edge      ahci
 25:          0          0          0          0   PCI-MSI 2-edge      nvme0q4
 26:          0          0          0        800   PCI-MSI 3-edge      enp2s0-rx-0
NMI:          1          1          1          1   Non-maskable interrupts
ERR:          0
""",
    "proc/irq/24/smp_affinity_list": "0-3",
    "proc/irq/24/effective_affinity_list": "0",
    "proc/net/dev": "Inter-| Receive\n face |bytes\n    lo: 0\n  eno1: 0\nenp2s0:12345678",
    "proc/net/route": "Iface\tDestination\neno1\t00000000",
    "proc/net/packet": PACKET.format("0003", 2),
    "run/NetworkManager/devices/3": "[device]\nperm-hw-addr-fake=0",
    "run/systemd/netif/links/3": "ADMIN_STATE=unmanaged",
    CLOCK: "tsc",
    f"{CPU}/online": "0-3",
    f"{CPU}/isolated": "3",
    f"{CPU}/cpu3/topology/thread_siblings_list": "3",
    f"{CPU}/cpu3/cpufreq/scaling_governor": "performance",
    f"{CPU}/cpu3/cpuidle/state2/name": "C6",
    f"{CPU}/cpu3/cpuidle/state2/latency": "170",
    f"{CPU}/cpu3/cpuidle/state2/disable": "1",
    f"{NET}/type": "1",
    f"{NET}/flags": "0x1003",
    f"{NET}/carrier": "1",
    f"{NET}/speed": "100",
    f"{NET}/duplex": "full",
    f"{NET}/ifindex": "3",
    f"{NET}/device/vendor": "0x8086",
}
NEEDS = Needs(None, cpu=0, priority=80, cycle_ns=1_000_000, max_lateness_ns=2_000_000)


class FakeSystem(System):
    def __init__(self, root):
        super().__init__(root)
        self.answers, self.resolution_s = {}, 1e-9
        self.change(TUNED)

    def change(self, changes):
        """A path gets text, or None to go. A Query gets the driver's answer."""
        for key, value in changes.items():
            if isinstance(key, Query):
                self.answers[key] = (*value, *[0] * 20)
            elif value is None:
                path = self.root / key
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            else:
                (self.root / key).parent.mkdir(parents=True, exist_ok=True)
                (self.root / key).write_text(value + "\n")

    def timer_resolution_s(self):
        return self.resolution_s

    def ethtool(self, interface, query):
        return self.answers.get(query)


@pytest.fixture
def system(tmp_path, monkeypatch):
    fake = FakeSystem(tmp_path / "root")
    monkeypatch.setattr(hostcheck, "System", lambda: fake)
    return fake


@pytest.fixture
def check(offline, system):
    def call(*options, interface="enp2s0"):
        result = offline("hostcheck", "--interface", interface, "--seconds", 0, "--json", *options)
        found = [each for each in result.json["checks"] if each["verdict"] not in ("ok", "skipped")]
        assert result.json["passed"] == (result.status == 0)
        assert all(each["fix"]["pc"] and each["fix"]["raspberry_pi"] for each in found)
        return result.status, found

    return call


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"proc/sys/kernel/version": "#1 SMP", "sys/kernel/realtime": "1"},
        {f"{CPU}/cpu3/cpufreq": None, f"{CPU}/cpu3/cpuidle": None, "run": None},
        {f"{CPU}/cpu3/topology/thread_siblings_list": "2-3", f"{CPU}/isolated": "2,3"},
        {"proc/self/status": "CapEff:\t3000", "proc/self/limits": LIMITS.format("unlimited", "90")},
        {Query.COALESCING: (57, 1), Query.GRO: (0,), Query.FLAGS: (1 << 7,), Query.EEE: (6,)},
        {RUNTIME: "1000000"},
    ],
)
def test_a_tuned_host_passes(system, check, changes):
    system.change(changes)
    assert check() == (0, [])


FAILURES = [
    ("kernel", {"proc/sys/kernel/version": "#1 SMP PREEMPT_DYNAMIC"}, "linux-image-rt-amd64"),
    ("isolation", {f"{CPU}/isolated": ""}, "isolcpus=managed_irq,domain,3'"),
    ("isolation", {f"{CPU}/online": "0-1"}, "machine file to 1"),
    ("isolation", {f"{CPU}/cpu3/topology/thread_siblings_list": "0,3"}, "another core"),
    ("governor", {f"{CPU}/cpu3/cpufreq/scaling_governor": "ondemand"}, "=performance"),
    ("throttling", {RUNTIME: "0"}, "sched_rt_runtime_us = -1"),
    ("rights", {"proc/self/status": "CapEff:\t0"}, "raw frames, locked memory, FIFO priority 90"),
    ("rights", {"proc/self/status": "CapEff:\t806000"}, "no right to raw frames"),
    ("nic_link", {f"{NET}/flags": "0x1002", f"{NET}/carrier": None}, "ip link set enp2s0 up"),
    ("nic_link", {f"{NET}/carrier": "0"}, "IN port"),
    ("nic_link", {f"{NET}/wireless/status": ""}, "not wired Ethernet"),
    ("nic_users", {"proc/net/route": "Iface\nenp2s0\t0"}, "IP traffic"),
    ("nic_users", {f"{NET}/master/ifindex": "9"}, "nomaster"),
    ("nic_users", {"proc/modules": "ec_master 1 1 ec_generic, Live"}, "IgH"),
    ("nic_coalescing", {Query.COALESCING: (3, 0)}, "ethtool -C enp2s0 rx-usecs 0"),
    ("nic_coalescing", {Query.COALESCING: (*[0] * 9, 1)}, "adaptive-rx off"),
]
WARNINGS = [
    ("isolation", {f"{CPU}/cpu3/topology/thread_siblings_list": "1,3"}, "domain,1,3'"),
    ("idle_states", {f"{CPU}/cpu3/cpuidle/state2/disable": "0"}, "C6 (170 µs)"),
    ("interrupts", {"proc/irq/24/effective_affinity_list": "3"}, "24 (ahci)"),
    ("interrupts", {"proc/irq/24/effective_affinity_list": None}, "irqaffinity=0,1,2'"),
    ("timers", {CLOCK: "hpet"}, "hpet"),
    ("throttling", {RUNTIME: "950000"}, "95%"),
    ("services", {"proc/77/task/77/comm": "irqbalance"}, "mask --now irqbalance"),
    ("services", {"proc/77/task/77/comm": "labwc"}, "multi-user.target"),
    ("nic_link", {f"{NET}/speed": "1000"}, "no switch"),
    ("nic_link", {f"{NET}/device": None}, "virtual"),
    ("nic_users", {"run/NetworkManager/devices/3": "[device]\nmanaged=true"}, "managed no"),
    ("nic_users", {"run/systemd/netif/links/3": "ADMIN_STATE=configuring"}, "Unmanaged=yes"),
    ("nic_users", {"proc/net/if_inet6": "fe80 03 40 20 80 enp2s0"}, "disable_ipv6"),
    ("nic_users", {"proc/net/packet": PACKET.format("88a4", 3)}, "a master"),
    ("nic_offloads", {Query.GRO: (1,), Query.FLAGS: (1 << 15,)}, "enp2s0 gro off lro off'"),
    ("nic_power_saving", {Query.EEE: (6, 6, 0, 0, 1)}, "eee off"),
]
UNREADABLE = [
    ("timers", {CLOCK: None}, "current_clocksource: No such file"),
    ("throttling", {RUNTIME: "many"}, "unknown form"),
    ("rights", {"proc/self/limits": "Limit  Soft"}, "unknown form"),
]


@pytest.mark.parametrize(
    ("status", "verdict", "name", "changes", "words"),
    [(2, "failed", *case) for case in FAILURES]
    + [(0, "warning", *case) for case in WARNINGS]
    + [(3, "unreadable", *case) for case in UNREADABLE],
)
def test_each_flaw_is_one_finding_with_its_fix(
    system, check, status, verdict, name, changes, words
):
    system.change(changes)
    exited, [found] = check("--cpu", 3)
    assert (exited, found["verdict"], found["check"]) == (status, verdict, name)
    assert words in found["detail"] + found["fix"]["pc"]


def test_coarse_timers_and_a_usb_adapter_fail(system, check):
    system.resolution_s = 0.004
    system.change({f"{NET}/device": None, "sys/devices/usb2/2-1/idVendor": "0bda"})
    (system.root / NET / "device").symlink_to("../../../devices/usb2/2-1")
    status, [timers, link] = check()
    assert status == 2 and "every 4 ms" in timers["detail"] and "USB" in link["detail"]


def test_a_failure_outranks_what_cannot_be_read(system, check):
    system.change({"sys": None})
    assert check()[0] == 3
    system.change({RUNTIME: "0"})
    assert check()[0] == 2


@pytest.mark.parametrize("name", ["eth9", "lo", "../../..", "a\x1b[2J"])
def test_a_wrong_interface_is_answered_with_the_right_ones(system, check, name):
    system.change({"proc/irq/26/smp_affinity_list": "0"})
    status, [found] = check(interface=name)
    assert status == 2 and "eno1, enp2s0" in found["fix"]["pc"]


def test_a_machine_file_says_what_is_needed(offline, system, live_file):
    report = offline("hostcheck", "--config", live_file, "--seconds", 0, "--json").json
    assert (report["interface"], report["cpu"], report["priority"]) == ("enp2s0", 3, 85)


def test_the_fix_that_is_shown_is_for_this_kind_of_host(offline, system):
    system.change({f"{CPU}/isolated": ""})
    assert "/etc/default/grub" in offline("hostcheck", "--seconds", 0).out
    system.change({"sys/firmware/devicetree/base/model": "Raspberry Pi 5 Model B\0"})
    shown = offline("hostcheck", "--seconds", 0).out
    assert "cmdline.txt" in shown and "grub" not in shown and "1 failed" in shown


@pytest.mark.parametrize(("worst_us", "verdict"), [(250, "ok"), (251, "warning"), (501, "failed")])
def test_one_late_wake_decides(worst_us, verdict):
    finding = wakeup.judge(np.array([2000] * 999 + [worst_us * 1000]), NEEDS)
    assert finding.verdict == verdict and f"p99 2 µs, worst {worst_us} µs" in finding.detail


def test_latency_is_not_measured_beside_a_running_bus(system):
    system.change({"proc/net/unix": "0: 2 0 10000 1 01 7 @servocell/ethercat/3"})
    assert wakeup.latency(system, NEEDS, 3600).verdict == "skipped"


def test_the_measurement_covers_each_cycle_and_leaves_this_thread_as_it_was():
    cpus = os.sched_getaffinity(0)
    try:
        lateness_ns = wakeup.measure(NEEDS._replace(cpu=max(cpus)), 0.05)
    except PermissionError:
        lacking("measuring needs a FIFO priority")
    assert len(lateness_ns) == 50 and lateness_ns.min() >= 0 and len(set(lateness_ns)) > 1
    assert (os.sched_getaffinity(0), os.sched_getscheduler(0)) == (cpus, os.SCHED_OTHER)


def test_a_cpu_that_cannot_be_had_is_named(system):
    with pytest.raises(OSError, match="cannot run on CPU 1023"):
        wakeup.latency(system, NEEDS._replace(cpu=1023), 0.01)


def test_a_real_driver_answers_or_has_no_such_setting():
    with veth_namespace() as net, net.entered():
        assert ethtool.ask(net.master, Query.GRO)[0] == 0
        assert ethtool.ask(net.master, Query.EEE) is None
        with pytest.raises(OSError, match="No such device"):
            ethtool.ask("absent", Query.GRO)


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def test_the_installed_certificates_warn_before_they_expire_and_fail_after(check, system):
    folder = pki.init(system.root / "srv/pki", "cell-a").path
    flags = "--remote-listen=8443 --remote-crl=/srv/pki/crl.pem"
    system.change({"etc/rosie-rt-core/control.env": f'ROSIE_RT_REMOTE_ARGS="{flags}"'})
    assert check() == (0, [])
    for days, status, verdict, words in (
        (4, 0, "warning", "expires on"),
        (8, 2, "failed", "expired"),
    ):
        pki.resign_crl(folder, now=days_ago(days))
        exited, [found] = check()
        assert (exited, found["check"], found["verdict"]) == (status, "certificates", verdict)
        assert f"crl.pem {words}" in found["detail"]


def test_a_named_pki_folder_is_checked_down_to_its_clients(check, tmp_path):
    folder = pki.init(tmp_path / "pki", "cell-a").path
    pki.issue_client(folder, "pendant", now=days_ago(340))
    pki.resign_crl(folder)
    status, [found] = check("--remote-pki", folder)
    assert (status, found["verdict"]) == (0, "warning") and "pendant.pem" in found["detail"]
    status, [found] = check("--remote-pki", tmp_path / "none")
    assert (status, found["verdict"]) == (3, "unreadable")

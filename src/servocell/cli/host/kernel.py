"""Checks of the kernel, the cycle's CPU, this user's rights and the running services."""

import re

from servocell.cli.host.finding import Finding, Fix, Verdict, anywhere, boot_with, ok
from servocell.cli.host.system import CPUS, Needs, System
from servocell.core import realtime

_MAX_IDLE_EXIT_US = 20
_FAST_CLOCKS = "tsc", "arch_sys_counter"
_CAP_NET_ADMIN, _CAP_NET_RAW, _CAP_IPC_LOCK, _CAP_SYS_NICE = 12, 13, 14, 23
_PER_CPU_INTERRUPTS = re.compile("timer|pmu|vgic", re.IGNORECASE)
# By thread name: the unit, and the harm.
_SERVICES = {
    "irqbalance": ("irqbalance", "moves interrupts"),
    "power-profiles-": ("power-profiles-daemon", "changes the CPU's speed"),
    "thermald": ("thermald", "slows the CPU"),
    "cpufreqd": ("cpufreqd", "changes the CPU's speed"),
}
_DESKTOPS = {"Xorg", "Xwayland", "gnome-shell", "kwin_wayland", "labwc", "wayfire"}


def preempt_rt(system: System, needs: Needs) -> Finding:
    release = system.text("proc/sys/kernel/osrelease")
    if realtime.preempt_rt(system.root):
        return ok(f"{release} is PREEMPT_RT")
    fix = Fix(
        "Install a PREEMPT_RT kernel (Debian: apt install linux-image-rt-amd64; Ubuntu Pro: pro "
        "enable realtime-kernel) and boot it.",
        "On 64-bit Raspberry Pi OS: apt install linux-image-rpi-v8-rt, add 'kernel=kernel8_rt.img' "
        "to /boot/firmware/config.txt and reboot.",
    )
    return Finding(Verdict.FAILED, f"{release} is not PREEMPT_RT", fix)


def isolation(system: System, needs: Needs) -> Finding:
    cpu, online = needs.cpu, system.cpus(f"{CPUS}/online")
    if cpu not in online:
        fix = anywhere(f"Set runtime.cpu in the machine file to {max(online)}.")
        return Finding(Verdict.FAILED, f"this host has no CPU {cpu} online", fix)
    core = system.cpus(f"{CPUS}/cpu{cpu}/topology/thread_siblings_list") & online
    if 0 in core:
        fix = anywhere("Set runtime.cpu to a CPU on another core than CPU 0; it takes two cores.")
        return Finding(Verdict.FAILED, f"CPU {cpu} is on the core that Linux itself needs", fix)
    shared = core - system.cpus(f"{CPUS}/isolated")
    fix = boot_with(f"isolcpus=managed_irq,domain,{_listed(core)}")
    if cpu in shared:
        return Finding(Verdict.FAILED, f"CPU {cpu} also runs other programs", fix)
    if shared:
        detail = f"CPU {cpu} shares its core with CPU {_listed(shared)}, which is not isolated"
        return Finding(Verdict.WARNING, detail, fix)
    return ok(f"CPU {cpu} is isolated")


def governor(system: System, needs: Needs) -> Finding:
    name = system.optional(f"{CPUS}/cpu{needs.cpu}/cpufreq/scaling_governor")
    if name in ("", "performance"):
        return ok(name or f"the kernel does not vary the speed of CPU {needs.cpu}")
    fix = Fix(
        boot_with("cpufreq.default_governor=performance").pc,
        "Put 'CPU_DEFAULT_GOVERNOR=performance' in /etc/default/cpu_governor and reboot.",
    )
    return Finding(Verdict.FAILED, f"'{name}' varies the speed of CPU {needs.cpu}", fix)


def idle_states(system: System, needs: Needs) -> Finding:
    exits_us = {
        system.text(state / "name"): int(system.text(state / "latency"))
        for state in sorted(system.root.glob(f"{CPUS}/cpu{needs.cpu}/cpuidle/state*"))
        if system.text(state / "disable") == "0"
    }
    if deep := [f"{name} ({us} µs)" for name, us in exits_us.items() if us > _MAX_IDLE_EXIT_US]:
        fix = Fix(
            boot_with("intel_idle.max_cstate=1 processor.max_cstate=1").pc,
            boot_with("cpuidle.off=1").raspberry_pi,
        )
        return Finding(Verdict.WARNING, f"slow to wake from {', '.join(deep)}", fix)
    return ok(f"none takes over {_MAX_IDLE_EXIT_US} µs to leave")


def interrupts(system: System, needs: Needs) -> Finding:
    """Only those that have fired there count: many are tied to a CPU that never uses them."""
    heading, *rows = [line.split() for line in system.text("proc/interrupts").splitlines()]
    if f"CPU{needs.cpu}" not in heading:
        return Finding(Verdict.SKIPPED, f"CPU {needs.cpu} is not online")
    column, intruders = 1 + heading.index(f"CPU{needs.cpu}"), []
    for row in rows:
        number, name = row[0].removesuffix(":"), " ".join(row[1 + len(heading) :])
        if not number.isdigit() or row[column] == "0" or _PER_CPU_INTERRUPTS.search(name):
            continue
        ours = needs.interface and re.search(rf"\b{re.escape(needs.interface)}\b", name)
        if not ours and needs.cpu in _affinity(system, number):
            intruders.append(f"{number} ({row[-1]})")
    if intruders:
        others = system.cpus(f"{CPUS}/online") - {needs.cpu} - system.cpus(f"{CPUS}/isolated")
        detail = f"CPU {needs.cpu} serves interrupt {', '.join(intruders)}"
        return Finding(Verdict.WARNING, detail, boot_with(f"irqaffinity={_listed(others or {0})}"))
    return ok(f"no other device interrupts CPU {needs.cpu}")


def timers(system: System, needs: Needs) -> Finding:
    if (resolution_s := system.timer_resolution_s()) > 1e-6:
        fix = anywhere("Boot a kernel with CONFIG_HIGH_RES_TIMERS, and without 'highres=off'.")
        return Finding(Verdict.FAILED, f"timers tick only every {resolution_s * 1e3:g} ms", fix)
    clock = system.text("sys/devices/system/clocksource/clocksource0/current_clocksource")
    if clock not in _FAST_CLOCKS:
        fix = Fix(
            "Use real hardware, not a virtual machine. 'dmesg | grep -i tsc' says why the kernel "
            "gave up the TSC; a BIOS update often cures that.",
            "Take any 'clocksource=' out of /boot/firmware/cmdline.txt and reboot.",
        )
        return Finding(Verdict.WARNING, f"the clock is {clock}, not the CPU's own counter", fix)
    return ok(f"high resolution, from {clock}")


def throttling(system: System, needs: Needs) -> Finding:
    runtime_us = int(system.text("proc/sys/kernel/sched_rt_runtime_us"))
    share = runtime_us / int(system.text("proc/sys/kernel/sched_rt_period_us"))
    if not 0 <= share < 1:
        return ok("off")
    fix = anywhere(
        "Put 'kernel.sched_rt_runtime_us = -1' in /etc/sysctl.d/60-servocell.conf and run "
        "'sysctl --system'."
    )
    verdict = Verdict.FAILED if share < 0.5 else Verdict.WARNING
    return Finding(verdict, f"real-time threads are paused beyond {share:.0%} of the time", fix)


def rights(system: System, needs: Needs) -> Finding:
    status = dict(line.split(":", 1) for line in system.text("proc/self/status").splitlines())
    held = int(status["CapEff"], 16)
    lines = system.text("proc/self/limits").splitlines()
    soft = {name: limit for name, limit, *_ in (re.split(r"\s{2,}", line) for line in lines)}
    priority = soft["Max realtime priority"]
    has = {
        "raw frames": held >> _CAP_NET_RAW & held >> _CAP_NET_ADMIN & 1,
        "locked memory": held >> _CAP_IPC_LOCK & 1 or soft["Max locked memory"] == "unlimited",
        f"FIFO priority {needs.priority}": held >> _CAP_SYS_NICE & 1
        or priority == "unlimited"
        or int(priority) >= needs.priority,
    }
    if lacking := [right for right, granted in has.items() if not granted]:
        fix = anywhere(
            "Run this and 'rtctl up' with sudo. The service from 'rtctl install' has these rights "
            "by itself."
        )
        return Finding(Verdict.FAILED, f"this user has no right to {', '.join(lacking)}", fix)
    return ok(", ".join(has))


def services(system: System, needs: Needs) -> Finding:
    running = system.threads()
    harms = {unit: harm for name, (unit, harm) in _SERVICES.items() if name in running}
    details = [f"{unit} {harm}" for unit, harm in harms.items()]
    advice = [f"Run 'systemctl mask --now {' '.join(harms)}'."] if harms else []
    if running & _DESKTOPS:
        details.append("a desktop is running, and graphics drivers can stall every CPU")
        advice.append("Run 'systemctl set-default multi-user.target' and reboot.")
    if details:
        return Finding(Verdict.WARNING, "; ".join(details), anywhere(" ".join(advice)))
    return ok("none that is known to disturb the cycle")


def _affinity(system: System, interrupt: str) -> set[int]:
    effective = f"proc/irq/{interrupt}/effective_affinity_list"
    known = system.optional(effective)
    return system.cpus(effective if known else f"proc/irq/{interrupt}/smp_affinity_list")


def _listed(cpus: set[int]) -> str:
    return ",".join(map(str, sorted(cpus)))

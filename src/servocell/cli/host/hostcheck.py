"""`rtctl hostcheck`: whether this computer can run a live cell."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from servocell.cli.host import certificates, kernel, nic, wakeup
from servocell.cli.host.finding import Finding, Verdict, anywhere
from servocell.cli.host.system import CPUS, Needs, System
from servocell.cli.output import Cell, say, say_json, show, table
from servocell.config.compiler import compile_file

Check = Callable[[], Finding]

_USUAL = Needs(interface=None, cpu=0, priority=90, cycle_ns=1_000_000, max_lateness_ns=1_000_000)
_EXITS = {Verdict.FAILED: 2, Verdict.UNREADABLE: 3}
_STYLES = {Verdict.OK: "green", Verdict.FAILED: "bold red", Verdict.SKIPPED: "dim"}
_HOST_CHECKS = {
    "kernel": kernel.preempt_rt,
    "isolation": kernel.isolation,
    "governor": kernel.governor,
    "idle_states": kernel.idle_states,
    "interrupts": kernel.interrupts,
    "timers": kernel.timers,
    "throttling": kernel.throttling,
    "rights": kernel.rights,
    "services": kernel.services,
}
_NIC_CHECKS = {
    "nic_link": nic.link,
    "nic_users": nic.users,
    "nic_coalescing": nic.coalescing,
    "nic_offloads": nic.offloads,
    "nic_power_saving": nic.power_saving,
}


def hostcheck(
    *,
    config: Path | None = None,
    interface: str | None = None,
    cpu: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=1023))] | None = None,
    seconds: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=3600))] = 5,
    profiles: Path | None = None,
    remote_pki: Path | None = None,
    json: bool = False,
) -> int:
    """Check that this computer can run a live cell, and say how to fix it. Nothing is changed.

    The exit status is 2 if a check failed, else 3 if one could not be made.

    Parameters
    ----------
    config
        A machine file, for its interface, CPU, priority and cycle. Without one, 1 ms is assumed.
    interface
        The network interface that the drives are wired to.
    cpu
        The cycle's CPU. The default is the machine's, else the last isolated one, else the last.
    seconds
        How long to measure wake-up latency for; 0 leaves that out.
    profiles
        A folder of drive profiles.
    remote_pki
        A folder from 'rtctl pki init', to look for what expires. The default is the installed one.
    json
        Print the findings as one line of JSON.
    """
    system, needs = System(), _USUAL
    if config:
        machine = compile_file(config, profiles).machine
        cpu = machine.cpu if cpu is None else cpu
        needs = Needs(
            machine.interface,
            needs.cpu,
            machine.priority or needs.priority,
            machine.cycle_ns,
            machine.max_cycle_lateness_ns,
        )
    needs = needs._replace(
        interface=interface or needs.interface, cpu=_likely_cpu(system) if cpu is None else cpu
    )
    findings = {name: _made(check) for name, check in _checks(system, needs, seconds)}
    findings["certificates"] = _made(partial(certificates.expiry, system, remote_pki))
    verdicts = [finding.verdict for finding in findings.values()]
    status = next((status for verdict, status in _EXITS.items() if verdict in verdicts), 0)
    if json:
        checks = [{"check": name, **finding._asdict()} for name, finding in findings.items()]
        say_json({"passed": not status, **needs._asdict(), "checks": checks})
    else:
        _report(findings, system.is_raspberry_pi())
    return status


def _likely_cpu(system: System) -> int:
    try:
        return max(system.cpus(f"{CPUS}/isolated") or system.cpus(f"{CPUS}/online"))
    except (OSError, ValueError):
        return 0  # The check of isolation will name the file.


def _checks(system: System, needs: Needs, seconds: float) -> Iterator[tuple[str, Check]]:
    for name, check in _HOST_CHECKS.items():
        yield name, partial(check, system, needs)
    present = _made(partial(nic.presence, system, needs.interface))
    if present.verdict == Verdict.OK and needs.interface:
        for name, nic_check in _NIC_CHECKS.items():
            yield name, partial(nic_check, system, needs.interface)
    else:
        yield "nic_link", lambda: present
    yield "latency", partial(wakeup.latency, system, needs, seconds)


def _made(check: Check) -> Finding:
    try:
        return check()
    except OSError as error:
        detail = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, LookupError) as error:
        detail = f"the kernel's answer has an unknown form ({error})"
    fix = anywhere("Run this with sudo, on the host itself and not in a container.")
    return Finding(Verdict.UNREADABLE, detail, fix)


def _report(findings: dict[str, Finding], raspberry_pi: bool) -> None:
    rows: list[list[Cell]] = []
    for name, (verdict, detail, fix) in findings.items():
        rows.append([(verdict, _STYLES.get(verdict, "yellow")), name, detail])
        if fix:
            rows.append(["", "", (f"Fix: {fix.raspberry_pi if raspberry_pi else fix.pc}", "cyan")])
    show(table(["", "", ""], rows))
    verdicts = [finding.verdict for finding in findings.values()]
    say(f"{', '.join(f'{verdicts.count(each)} {each}' for each in Verdict if each in verdicts)}.")

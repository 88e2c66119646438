"""Single operations and faults, as in the blocking SDK."""

from servocell.client import api, faults
from servocell.client.aio.calls import Twin, commanding, interruptible, reading, streaming


class Api(Twin[api.Api]):
    """Cancelling a call only ends the wait for it; it sends no Halt."""

    describe = reading(api.Api.describe)
    status = reading(api.Api.status)
    describe_ext = reading(api.Api.describe_ext)
    diagnostics = reading(api.Api.diagnostics)
    incidents = reading(api.Api.incidents)
    recordings = reading(api.Api.recordings)
    recording = reading(api.Api.recording)
    jog_clock = reading(api.Api.jog_clock)
    jog_status = reading(api.Api.jog_status)
    jog_ingress = reading(api.Api.jog_ingress)
    events = reading(api.Api.events)
    telemetry = reading(api.Api.telemetry)
    resource = reading(api.Api.resource)
    events_stream = streaming(api.Api.events_stream)
    telemetry_stream = streaming(api.Api.telemetry_stream)

    acquire = commanding(api.Api.acquire)
    renew = commanding(api.Api.renew)
    release = commanding(api.Api.release)
    stop = commanding(api.Api.stop)
    enable = commanding(api.Api.enable)
    arm = commanding(api.Api.arm)
    halt = commanding(api.Api.halt)
    restore_anchor = commanding(api.Api.restore_anchor)
    reset_fault = commanding(api.Api.reset_fault)
    recovery_status = commanding(api.Api.recovery_status)
    io_arm = commanding(api.Api.io_arm)
    io_disarm = commanding(api.Api.io_disarm)
    set_outputs = commanding(api.Api.set_outputs)
    mark_telemetry = commanding(api.Api.mark_telemetry)
    inject = commanding(api.Api.inject)
    begin_jog = commanding(api.Api.begin_jog)
    update_jog = commanding(api.Api.update_jog)
    end_jog = commanding(api.Api.end_jog)
    jog = commanding(api.Api.jog)
    start_trajectory = commanding(api.Api.start_trajectory)
    discard_trajectory = commanding(api.Api.discard_trajectory)
    start_program = commanding(api.Api.start_program)
    set_speed = commanding(api.Api.set_speed)
    pause = commanding(api.Api.pause)
    resume = commanding(api.Api.resume)
    command = commanding(api.Api.command)
    home = interruptible(api.Api.home)
    prepare_trajectory = interruptible(api.Api.prepare_trajectory)
    prepare_program = interruptible(api.Api.prepare_program)


class Injector(Twin[faults.Injector]):
    __call__ = commanding(faults.Injector.__call__)
    drive_alarm = commanding(faults.Injector.drive_alarm)
    collision = commanding(faults.Injector.collision)
    power_loss = commanding(faults.Injector.power_loss)
    lost_frames = commanding(faults.Injector.lost_frames)
    push = commanding(faults.Injector.push)
    input = commanding(faults.Injector.input)

"""The catalogue of reasons for which a request is refused, and the exception that carries one."""

import re
from enum import StrEnum
from typing import Self

from servocell.contract.wire import CommandResult, JogObservation


class Reason(StrEnum):
    """A label as it appears in `error`, with its `meaning` and its `remedy`."""

    meaning: str
    remedy: str

    def __new__(cls, label: str, meaning: str = "", remedy: str = "") -> Self:
        reason = str.__new__(cls, label)
        reason._value_ = label
        reason.meaning = meaning
        reason.remedy = remedy
        return reason

    @classmethod
    def of(cls, error: str) -> "Reason | None":
        """The label that an `error` starts with, or None for a free-form diagnostic."""
        try:
            return cls(re.split("[:\n]", error, maxsplit=1)[0])
        except ValueError:
            return None

    # The request
    BODY_TOO_LARGE = (
        "body_too_large",
        "The body is above the size cap of its operation.",
        "Send less, or split the motion.",
    )
    INVALID_REQUEST_ENVELOPE = (
        "invalid_request_envelope",
        "The body is not a JSON object.",
        "Send one JSON object.",
    )
    DUPLICATE_REQUEST_FIELD = (
        "duplicate_request_field",
        "A key appears twice.",
        "Give each key once.",
    )
    SCHEMA_MISMATCH = (
        "schema_mismatch",
        "`schema` is missing or wrong.",
        "Set it to `rosie.rt-control.request.v1`.",
    )
    UNKNOWN_OPERATION = (
        "unknown_operation",
        "This route has no such operation.",
        "See `capabilities` in Describe.",
    )
    UNKNOWN_ENDPOINT = (
        "unknown_endpoint",
        "No route has this path and method.",
        "See `/v1/ext/openapi.json`.",
    )
    TRAILING_REQUEST_DATA = (
        "trailing_request_data",
        "Something follows the JSON object.",
        "Send one object in each request.",
    )
    REQUEST_ENVELOPE_CHANGED = (
        "request_envelope_changed",
        "The envelope of a large upload is not all ahead of `points`.",
        "Put `points` last.",
    )
    INVALID_REQUEST_ID = (
        "invalid_request_id",
        "`request_id` is not 1 to 64 printable ASCII characters.",
        "Correct it, or leave it out.",
    )
    REQUEST_ID_CONFLICT = (
        "request_id_conflict",
        "This `request_id` was used for a different request.",
        "Use a new one.",
    )
    INVALID_CONTROL_GENERATION = (
        "invalid_control_generation",
        "`X-Control-Generation` is not a decimal number.",
        "Send the grant's generation.",
    )
    CAPABILITY_UNIMPLEMENTED = (
        "capability_unimplemented",
        "The operation is reserved and does nothing.",
        "Use `stop`, `halt` or `status`.",
    )

    # Authority
    AUTHORITY_BINDING_MISMATCH = (
        "authority_binding_mismatch",
        "The binding is for another cell, or `controller` is not 1 to 63 bytes.",
        "Check the pair and the digests.",
    )
    CONTROL_ALREADY_OWNED = (
        "control_already_owned",
        "Another session has control.",
        "Wait until it releases or its lease ends.",
    )
    APPLICATION_GENERATION_EXHAUSTED = (
        "application_generation_exhausted",
        "Grant generations are used up.",
        "Restart both daemons.",
    )
    INVALID_REQUESTED_LEASE = (
        "invalid_requested_lease",
        "`requested_lease_ms` is not within 0 to 10000.",
        "Ask for a lease in that range.",
    )
    CONTROL_SESSION_STALE = (
        "control_session_stale",
        "The session or its generation is no longer current.",
        "Use the newest grant, or acquire again.",
    )
    SESSION_PRINCIPAL_MISMATCH = (
        "session_principal_mismatch",
        "The session belongs to another client identity.",
        "Acquire a session of your own.",
    )
    DAEMON_RESTARTED = (
        "daemon_restarted",
        "rt-core has gone or been replaced.",
        "Read Describe and Status, then acquire again.",
    )
    FENCE = (
        "fence",
        "This rt-control never issued the session, or a Stop overtook the Start.",
        "Read Status, then acquire or prepare again.",
    )
    EXPIRED = (
        "expired",
        "The lease ran out.",
        "Acquire again, and renew within a third of the lease.",
    )
    NO_GRANT = "no_grant", "No valid grant stands behind the command.", "Acquire control."
    WRONG_GENERATION = (
        "wrong_generation",
        "The command carries an old generation.",
        "Use the generation of the newest grant.",
    )
    INHIBITED = (
        "inhibited",
        "The cell is stopping, faulted, or not armed and ready.",
        "Read Status for the failing gate.",
    )

    # The core's gates
    NATIVE_REJECTED = (
        "native_rejected",
        "The core refused the command.",
        "Read the explanation header, or `native_result.Reason`.",
    )
    OUTSIDE_LIMITS_OUTWARD = (
        "outside_limits_outward",
        "The motion would take an axis further past a limit.",
        "Move it inward first.",
    )
    MODE_CONFLICT = (
        "mode_conflict",
        "The cell is busy with something that excludes this.",
        "Wait for its end, or halt or stop.",
    )
    NOT_READY = (
        "not_ready",
        "The start gate failed; the plan is kept.",
        "Make every axis ready, then start again.",
    )

    # Handles
    UNKNOWN_HANDLE = "unknown_handle", "No such handle is known.", "Prepare the plan again."
    TRAJECTORY_IDENTITY_MISMATCH = (
        "trajectory_identity_mismatch",
        "`identity` is not the one that was prepared.",
        "Repeat it exactly.",
    )
    HANDLE_STARTED = (
        "handle_started",
        "The plan is running already.",
        "Watch Status or the events for its end.",
    )
    HANDLE_CONSUMED = "handle_consumed", "The plan has run.", "Prepare it again to repeat it."
    HANDLE_DISCARDED = "handle_discarded", "The plan was discarded.", "Prepare it again."
    HANDLE_SUPERSEDED = (
        "handle_superseded",
        "A newer program replaced this one.",
        "Start the newer one.",
    )
    HANDLE_RETIRED = (
        "handle_retired",
        "A Stop, a Halt, a fault or a refusal ended the plan.",
        "Prepare it again from the held position.",
    )
    HANDLE_ACTIVE = "handle_active", "A running plan cannot be discarded.", "Halt or stop it."

    # Programs
    BUSY = (
        "busy",
        "Another upload or command is under way, or all plan slots are taken.",
        "Try again, or discard a plan.",
    )
    PROGRAM_ALREADY_EXECUTING = (
        "program_already_executing",
        "A plan is running.",
        "Wait for its end, or halt or stop it.",
    )
    PROGRAM_IDENTITY_MISSING = (
        "program_identity_missing",
        "The header lacks `plan_id`, `program_id` or `program_digest`.",
        "Fill in all three.",
    )
    PROGRAM_IDENTITY_MISMATCH = (
        "program_identity_mismatch",
        "No program with this identity is prepared.",
        "Send the identity that the upload returned.",
    )
    MANIFEST_REVISION_MISMATCH = (
        "manifest_revision_mismatch",
        "The program was made for another pair revision.",
        "Plan it again for this cell.",
    )
    PROCESS_IO_EXECUTOR_NOT_QUALIFIED = (
        "process_io_executor_not_qualified",
        "The program uses the torch, which is always refused.",
        "Remove its torch flags and markers.",
    )
    DENSE_AXIS_MAP_REQUIRES_NINE_IDS = (
        "dense_axis_map_requires_nine_ids",
        "A .rdt file needs a cell with one to nine rotary axes.",
        "Use `prepare_trajectory`.",
    )
    INVALID_DENSE_AXIS_MAP = (
        "invalid_dense_axis_map",
        "The cell's axes cannot be matched to the file's columns.",
        "Check their names, signs and scales.",
    )
    UNMAPPED_DENSE_AXIS = (
        "unmapped_dense_axis",
        "The program uses a column for which the cell has no axis.",
        "Keep spare columns still and out of the mask.",
    )
    NATIVE_LIMIT_EXCEEDED = (
        "native_limit_exceeded",
        "A sample breaks a position, velocity or acceleration limit.",
        "See `data.limit_violation`.",
    )
    NATIVE_SEGMENT_RATE_EXCEEDED = (
        "native_segment_rate_exceeded",
        "The curve between two samples is too fast.",
        "See `data.limit_violation`.",
    )
    SEGMENT_BOUNDARY_DISCONTINUOUS = (
        "segment_boundary_discontinuous",
        "Two segments are moving where they meet, and have a gap.",
        "Join them at rest.",
    )
    NATIVE_EXECUTION_FAILED = (
        "native_execution_failed",
        "The program ended before it was complete.",
        "Read the faults in Status.",
    )

    # The .rdt format
    HEADER_TRUNCATED = (
        "header_truncated",
        "The file ends within its header.",
        "Send the whole file.",
    )
    HEADER_JSON_INVALID = (
        "header_json_invalid",
        "The header is not JSON of the expected types.",
        "Write the file again.",
    )
    DENSE_SCHEMA_MISMATCH = (
        "dense_schema_mismatch",
        "The header names another schema.",
        "Use `robot.v4.dense-joint-trajectory.v1`.",
    )
    AXIS_COUNT_MISMATCH = (
        "axis_count_mismatch",
        "`axis_count` is not 9.",
        "Write nine columns, with the spare ones still.",
    )
    SAMPLE_ENCODING_MISMATCH = (
        "sample_encoding_mismatch",
        "The sample encoding is unknown.",
        "Use `f64-be-aos.v1` with 153-byte records.",
    )
    LIMITS_INVALID = (
        "limits_invalid",
        "The header's speed limits are not nine positive numbers.",
        "Give one for each column.",
    )
    TIME_GRID_INVALID = (
        "time_grid_invalid",
        "Sample times do not run from 0 in steps of `dt_s`.",
        "Resample on an even grid.",
    )
    SEGMENTS_EMPTY = "segments_empty", "The program has no segment.", "Add at least one."
    SEGMENT_INDEX_OUT_OF_ORDER = (
        "segment_index_out_of_order",
        "A segment's `index` is not its place in the list.",
        "Number them from 0.",
    )
    KIND_INVALID = (
        "kind_invalid",
        "A segment has an unknown `kind`.",
        "Use `freespace`, `weld` or `dwell`.",
    )
    SEGMENT_TOO_SHORT = (
        "segment_too_short",
        "A segment has fewer than two samples.",
        "Lengthen or remove it.",
    )
    BLOCK_LAYOUT_INVALID = (
        "block_layout_invalid",
        "A block's offset or length is wrong.",
        "Lay the blocks end to end.",
    )
    BLOB_LENGTH_MISMATCH = (
        "blob_length_mismatch",
        "The file is shorter or longer than its blocks.",
        "Send the whole file and nothing more.",
    )
    BLOCK_SHA256_MISMATCH = (
        "block_sha256_mismatch",
        "A block does not match its digest.",
        "Copy or write the file again.",
    )
    RESERVED_FLAGS_SET = (
        "reserved_flags_set",
        "A sample has a flag other than bit 0.",
        "Clear bits 1 to 7.",
    )
    TOTAL_SAMPLE_COUNT_MISMATCH = (
        "total_sample_count_mismatch",
        "`total_sample_count` is not the sum over the segments.",
        "Correct it.",
    )
    SAMPLE_COUNT_OVERFLOW = (
        "sample_count_overflow",
        "The program has more than 250000 samples.",
        "Split it, or raise `dt_s`.",
    )
    TRAJECTORY_DIGEST_MISMATCH = (
        "trajectory_digest_mismatch",
        "The content does not match `trajectory_digest`.",
        "Copy or write the file again.",
    )
    NONFINITE_SAMPLE = (
        "nonfinite_sample",
        "A sample holds NaN or an infinity.",
        "Correct that sample.",
    )
    QD_LIMIT_EXCEEDED = (
        "qd_limit_exceeded",
        "A velocity is above the header's own limit.",
        "Slow the segment down.",
    )
    TORCH_OUTSIDE_WELD = (
        "torch_outside_weld",
        "The torch flag is set outside a `weld` segment.",
        "Clear it.",
    )
    Q_STEP_EXCEEDED = (
        "q_step_exceeded",
        "Two samples are too far apart for the header's speed limit.",
        "Remove the jump.",
    )
    BOUNDARY_QD_NONZERO = (
        "boundary_qd_nonzero",
        "A segment does not start and end at rest.",
        "Make its first and last velocities zero.",
    )
    BOUNDARY_Q_DISCONTINUITY = (
        "boundary_q_discontinuity",
        "A segment starts away from where the last one ended.",
        "Close the gap.",
    )
    DURATION_MISMATCH = (
        "duration_mismatch",
        "`duration_s` is not the time of the segment's last sample.",
        "Correct it.",
    )

    # Cell I/O
    IO_NOT_CONFIGURED = (
        "io_not_configured",
        "The cell has no I/O terminal, or no such output.",
        "Check `io` in Describe.",
    )
    IO_NOT_ARMED = "io_not_armed", "Outputs are not armed.", "Call `io_arm` first."
    IO_FAST_INPUT_UNSATISFIED = (
        "io_fast_input_unsatisfied",
        "A fast input is off or unreadable.",
        "Restore it, then call `io_arm`.",
    )
    IO_READBACK_DISAGREEMENT = (
        "io_readback_disagreement",
        "An output's readback differs from its command.",
        "Check the wiring and the device.",
    )
    IO_TORCH_UNQUALIFIED = (
        "io_torch_unqualified",
        "Torch outputs are always refused.",
        "Leave that output alone.",
    )
    IO_MARKER_LATE = (
        "io_marker_late",
        "A marker could not be delivered in its cycle.",
        "Space the markers out.",
    )
    IO_MARKER_INVALID = (
        "io_marker_invalid",
        "A marker names no sample or no output, or repeats another.",
        "Correct the marker.",
    )
    IO_EXCHANGE_LOST = (
        "io_exchange_lost",
        "The I/O terminal is not answering.",
        "Check its cable and supply, then call `io_arm`.",
    )

    # Faults and Home
    INVALID_AXIS_MASK = (
        "invalid_axis_mask",
        "The mask is empty or names an axis that the cell lacks.",
        "Use the indexes in Describe.",
    )
    RESET_REQUIRES_INHIBITED = (
        "reset_requires_inhibited",
        "The cell is armed, jogging or homing.",
        "Stop first.",
    )
    FAULT_PERSISTS = (
        "fault_persists",
        "The cause of a fault is still there, so nothing was cleared.",
        "Remove it, acquire and reset again.",
    )
    RECOVERY_OBSERVATION_UNAVAILABLE = (
        "recovery_observation_unavailable",
        "The core did not report the outcome in time.",
        "Read Status before going on.",
    )
    PDO_MAPPING_MISMATCH = (
        "pdo_mapping_mismatch",
        "A drive's PDO mapping differs from its profile.",
        "Correct one of them, then restart rt-core.",
    )
    ANCHOR_MISSING = "anchor_missing", "No anchor is saved for the axis.", "Home it."
    ANCHOR_IDENTITY_MISMATCH = (
        "anchor_identity_mismatch",
        "The anchor is for another pair, drive or scaling.",
        "Undo that change, or home the axis.",
    )
    ANCHOR_SOURCE_INVALID = (
        "anchor_source_invalid",
        "The encoder gives no valid reading, or the anchor file is damaged.",
        "Check the encoder, then home the axis.",
    )
    ANCHOR_DISAGREES = (
        "anchor_disagrees",
        "The encoder and the drive's position have drifted apart.",
        "Find out why, then home the axis.",
    )
    ANCHOR_STORE_IO = (
        "anchor_store_io",
        "The anchor folder could not be read or written.",
        "See rt-control's log.",
    )

    # Observation
    INVALID_EVENT_CURSOR = (
        "invalid_event_cursor",
        "`after` is not one unsigned decimal number.",
        "Pass the last `next_sequence`.",
    )
    EVENT_CURSOR_AHEAD = (
        "event_cursor_ahead",
        "`after` is past the newest event.",
        "rt-control has restarted: begin again from 0.",
    )
    EVENT_CURSOR_LOST = (
        "event_cursor_lost",
        "Events left the log before the client read them.",
        "Read Status to catch up.",
    )
    INVALID_TELEMETRY_CURSOR = (
        "invalid_telemetry_cursor",
        "`after` is not one unsigned decimal number.",
        "Pass the last `last_sequence`.",
    )
    TELEMETRY_CURSOR_AHEAD = (
        "telemetry_cursor_ahead",
        "`after` is past the newest record.",
        "rt-core has restarted: begin again from 0.",
    )
    TELEMETRY_BUSY = (
        "telemetry_busy",
        "Telemetry cannot be read just now.",
        "Try the same cursor again in a second.",
    )
    TELEMETRY_UNAVAILABLE = (
        "telemetry_unavailable",
        "rt-control has no core to read from.",
        "Wait until rt-core is back.",
    )
    TELEMETRY_LABEL_INVALID = (
        "telemetry_label_invalid",
        "`label` is not 1 to 128 bytes of UTF-8.",
        "Correct it.",
    )
    RESOURCE_UNKNOWN = (
        "resource_unknown",
        "No resource has this digest.",
        "Use one from `robot.resources` in Describe.",
    )

    # Jog
    INDEPENDENT_JOG_UNAVAILABLE = (
        "independent_jog_unavailable",
        "The jog lane is not available.",
        "Wait until rt-core is back.",
    )
    JOG_CLOCK_INCARNATION_MISMATCH = (
        "jog_clock_incarnation_mismatch",
        "The input was timed on another clock.",
        "Read the jog clock again.",
    )
    JOG_SESSION_STALE = "jog_session_stale", "That jog is not the open one.", "Begin a new jog."
    JOG_SESSION_OR_SEQUENCE_STALE = (
        "jog_session_or_sequence_stale",
        "No jog is open, or the sequence did not rise.",
        "Begin a jog, and count frames upward.",
    )
    JOG_PUBLISHER_BUSY = (
        "jog_publisher_busy",
        "Another sender is publishing an input.",
        "Send a fresh sample.",
    )
    JOG_INVALID_FRAME = (
        "jog_invalid_frame",
        "The frame is not a valid 224-byte jog frame.",
        "Check its layout.",
    )
    JOG_STREAM_IDLE = (
        "jog_stream_idle",
        "No frame came within the input-age ceiling.",
        "Begin again, and send at a steady rate.",
    )
    JOG_CLOCK_UNQUALIFIED = (
        "jog_clock_unqualified",
        "The remote clock is not calibrated.",
        "Calibrate, with the `--remote-jog-*` flags set.",
    )
    JOG_CLOCK_INVALID_BUDGET_OR_EXCHANGE = (
        "jog_clock_invalid_budget_or_exchange",
        "A calibration or begin message is malformed.",
        "Correct the message.",
    )
    JOG_CLOCK_MAPPING_GENERATION_MISMATCH = (
        "jog_clock_mapping_generation_mismatch",
        "The frame was timed with an old calibration.",
        "Send a fresh sample.",
    )
    JOG_CLOCK_MOVED_BACKWARDS = (
        "jog_clock_moved_backwards",
        "The sender's time went backwards.",
        "Use a monotonic clock.",
    )
    JOG_CLOCK_ARITHMETIC_RANGE = (
        "jog_clock_arithmetic_range",
        "The sender's time cannot be converted in 64 bits.",
        "Check its clock and unit.",
    )
    JOG_CLOCK_UNCERTAINTY_EXCEEDED = (
        "jog_clock_uncertainty_exceeded",
        "The clock offset is known too loosely.",
        "Calibrate again, on a faster link.",
    )
    JOG_CLOCK_CALIBRATION_EXPIRED = (
        "jog_clock_calibration_expired",
        "The calibration is too old.",
        "Calibrate again.",
    )
    JOG_CLOCK_EXCHANGE_INCONSISTENT = (
        "jog_clock_exchange_inconsistent",
        "The calibration's times contradict each other.",
        "Reconnect and calibrate again.",
    )
    JOG_INPUT_TOO_OLD = (
        "jog_input_too_old",
        "The input is older than the cell allows.",
        "Send a fresh sample.",
    )
    JOG_INPUT_ENTIRELY_FUTURE = (
        "jog_input_entirely_future",
        "The input is dated in the future.",
        "Stamp it when it is captured.",
    )
    JOG_INPUT_DEADLINE_EXPIRED = (
        "jog_input_deadline_expired",
        "The input arrived after its deadline.",
        "Send a fresh sample.",
    )

    # WebSocket
    INVALID_WEBSOCKET_UPGRADE = (
        "invalid websocket upgrade",
        "The upgrade headers are missing or wrong.",
        "Use a WebSocket client, version 13.",
    )
    HIJACKING_UNAVAILABLE = (
        "hijacking unavailable",
        "The connection cannot become a WebSocket.",
        "Connect with HTTP/1.1.",
    )
    FRAGMENTATION_REJECTED = (
        "fragmentation rejected",
        "A message came in fragments.",
        "Send each in one frame.",
    )
    INVALID_FRAME_FLAGS = (
        "invalid frame flags",
        "A frame is unmasked or has a reserved bit.",
        "Mask frames, and use no extension.",
    )
    NONCANONICAL_LENGTH = (
        "noncanonical length",
        "A frame's length is not in its shortest form.",
        "Correct the framing.",
    )
    PAYLOAD_TOO_LARGE = (
        "payload too large",
        "A frame is above 4096 bytes.",
        "Send one jog frame at a time.",
    )
    INVALID_OPCODE = "invalid opcode", "A frame has an unknown opcode.", "Correct the framing."
    CONTROL_PAYLOAD_TOO_LARGE = (
        "control payload too large",
        "A control frame is above 125 bytes.",
        "Shorten it.",
    )
    INVALID_UTF_8 = "invalid UTF-8", "A text frame is not UTF-8.", "Send jog frames as binary."
    INVALID_CLOSE_PAYLOAD = (
        "invalid close payload",
        "A close frame has a one-byte payload.",
        "Send a whole code or none.",
    )
    INVALID_CLOSE_CODE = (
        "invalid close code",
        "A close frame has a forbidden code.",
        "Close with 1000.",
    )
    INVALID_CLOSE_REASON = (
        "invalid close reason",
        "A close frame's text is not UTF-8.",
        "Correct it, or leave it out.",
    )

    # Start-up
    INVALID_PAIR_CONFIGURATION_BINDING = (
        "invalid_pair_configuration_binding",
        "The pair is malformed, or the digest is not the core's.",
        "Correct rt-control's flags.",
    )
    RESOURCE_ARTIFACT_INVALID = (
        "resource_artifact_invalid",
        "The compiled configuration is damaged or is not the core's.",
        "Compile it again.",
    )
    SOCKET_OWNED_BY_A_LIVE_PROCESS = (
        "socket owned by a live process",
        "Another process serves this socket.",
        "End it, or choose another path.",
    )
    SOCKET_OWNERSHIP_CANNOT_BE_VERIFIED = (
        "socket ownership cannot be verified",
        "Something other than this user's socket is at the path.",
        "Move it, or choose another path.",
    )
    SOCKET_LOCK_OWNERSHIP_CANNOT_BE_VERIFIED = (
        "socket lock ownership cannot be verified",
        "The lock is not a private file of this user.",
        "Remove it, or choose another path.",
    )
    SOCKET_LOCK_PATH_CHANGED = (
        "socket lock path changed",
        "The lock was replaced while it was being taken.",
        "Start again.",
    )
    BOUND_PATH_IS_NOT_A_SOCKET = (
        "bound path is not a socket",
        "The socket was replaced right after binding.",
        "Use a private folder.",
    )
    PROCESS_START_TIME_UNAVAILABLE = (
        "process start time unavailable",
        "The process cannot tell when it started.",
        "Mount /proc.",
    )
    UNSUPPORTED_SOCKET_OWNERSHIP_TRANSPORT = (
        "unsupported socket ownership transport",
        "The socket is not a Unix socket.",
        "Give a file path.",
    )

    # TLS
    REMOTE_PAIR_ID_REQUIRED = (
        "remote pair-id required",
        "The pair id cannot be put in a certificate.",
        "Use letters, digits and `_.:-`.",
    )
    REMOTE_CA_CERTIFICATE_KEY_AND_CRL_ARE_REQUIRED = (
        "remote CA, certificate, key and CRL are required",
        "The remote listener lacks one of its files.",
        "Give all four.",
    )
    REMOTE_CA_MUST_CONTAIN_ONE_CA_CERTIFICATE = (
        "remote CA must contain one CA certificate",
        "The CA file is not exactly one certificate.",
        "Give the cell's own CA.",
    )
    REMOTE_CA_MUST_BE_A_SELF_SIGNED_COMPONENT_CA = (
        "remote CA must be a self-signed component CA",
        "The CA certificate is not a self-signed CA.",
        "Give the cell's own CA.",
    )
    INVALID_REMOTE_CRL_PEM = (
        "invalid remote CRL PEM",
        "The CRL file does not start with a CRL.",
        "Issue it again.",
    )
    UNSUPPORTED_CRITICAL_CRL_EXTENSION = (
        "unsupported critical CRL extension",
        "The CRL has a critical extension.",
        "Issue it without.",
    )
    REMOTE_CRL_NOT_CURRENT = (
        "remote CRL not current",
        "The CRL has expired or is not valid yet.",
        "Issue it again, and check the date.",
    )
    REMOTE_CLIENT_MUST_BE_ISSUED_DIRECTLY_BY_COMPONENT_CA = (
        "remote client must be issued directly by component CA",
        "The client's certificate has another issuer.",
        "Issue it from the cell's CA.",
    )
    REMOTE_IDENTITY_SAN_MUST_BE_AN_OPAQUE_TOKEN = (
        "remote identity SAN must be an opaque token",
        "An identity URI is more than a plain token.",
        "Issue the certificate again.",
    )
    INVALID_REMOTE_PRINCIPAL_SAN = (
        "invalid remote principal SAN",
        "The principal URI is repeated or malformed.",
        "Issue the certificate again.",
    )
    INVALID_REMOTE_PAIR_SAN = (
        "invalid remote pair SAN",
        "The pair URI is repeated or malformed.",
        "Issue the certificate again.",
    )
    REMOTE_PRINCIPAL_PAIR_BINDING_MISMATCH = (
        "remote principal/pair binding mismatch",
        "The certificate is not for this pair.",
        "Use one issued for this cell.",
    )
    REMOTE_CLIENT_REVOKED = (
        "remote client revoked",
        "The client's certificate is revoked.",
        "Issue a new one.",
    )


class Refusal(Exception):
    """A request that was turned down.

    `error` is the reply's text: a label, a label with `: detail`, or a diagnostic. `explanation`
    is for people, and defaults to the catalogue's words. The rest goes into the reply as it is.
    """

    def __init__(
        self,
        error: str,
        explanation: str = "",
        data: object = None,
        *,
        sequence: int = 0,
        native_result: CommandResult | None = None,
        native_jog_result: JogObservation | None = None,
    ) -> None:
        self.error = str(error)
        super().__init__(self.error)
        self.reason = reason = Reason.of(error)
        self.explanation = explanation or (f"{reason.meaning} {reason.remedy}" if reason else error)
        self.data = data
        self.sequence = sequence
        self.native_result = native_result
        self.native_jog_result = native_jog_result

import random

import pytest

from servocell.config.compiler import compile_document
from servocell.config.errors import ConfigError
from servocell.config.esi import markup
from servocell.config.esi.catalogue import profile_from_esi
from servocell.cycle.placement import place
from tests.config.esi.files import (
    ASSIGNABLE,
    CW,
    EDITABLE,
    ERROR,
    INPUTS,
    MAX_TORQUE,
    MODE,
    OUTPUTS,
    POSITION,
    SHOWN_MODE,
    SW,
    TARGET,
    TORQUE,
    device,
    dictionary,
    esi,
    init_command,
    module,
    pdo,
)
from tests.config.machines import live_axis, refusal

SLOTTED = 'DependOnSlot="true"'


@pytest.fixture
def draft(tmp_path):
    def read(text, *arguments):
        path = tmp_path / "drive.xml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return profile_from_esi(path, *arguments)

    return read


@pytest.fixture
def machine(draft):
    def compiled(*arguments):
        axis = live_axis(profile=draft(*arguments).document, homing_method=37)
        return compile_document({"axes": [axis]}).machine

    return compiled


@pytest.fixture
def ethercat(machine):
    return lambda *arguments: machine(*arguments).axes[0].profile.ethercat


def mapped(mappings):
    return {one.index: [entry.index for entry in one.entries] for one in mappings}


@pytest.mark.parametrize("zero", ["0", "#x0", "0x0", "#X0000", " 0 "])
def test_padding_in_any_spelling_advances_the_offsets(machine, zero):
    outputs = pdo(0x1600, MODE, (zero, 8), CW, (0x2000, 3), (zero, 5), TARGET)
    offsets = place(machine(esi(device(outputs, INPUTS)))).drives[0]
    assert (offsets["mode"], offsets["cw"], offsets["target_pos"]) == (0, 2, 5)


@pytest.mark.parametrize("vendor", ["4919", "#x1337", "0x00001337", "\n 04919 "])
def test_a_vendor_is_decimal_unless_it_says_otherwise(ethercat, vendor):
    assert ethercat(esi(vendor=vendor)).vendor_id == 4919


@pytest.mark.parametrize(
    ("declared", "actual", "name"),
    [
        ("UTF-8", "utf-8-sig", "伺服"),
        ("GB2312", "gb2312", "伺服"),
        ("Shift_JIS", "shift_jis", "サーボ"),
        ("ISO-8859-1", "latin-1", "Größe"),
        ("UTF-16", "utf-16", "Größe"),
        ("UTF-16", "utf-8", "Größe"),
    ],
)
@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_encodings_and_line_ends_change_nothing(draft, declared, actual, name, line_end):
    saved = esi(device(name=name), encoding=declared).replace("\n", line_end).encode(actual)
    assert draft(saved) == draft(esi(device(name=name)))
    assert draft(saved).document["label"] == name


def test_a_drive_with_a_pdo_for_each_object_and_no_mode_uses_sdo(ethercat):
    fixed = 'Fixed="true" Mandatory="true"'
    entries = {0x1600: CW, 0x1601: TARGET, 0x1A00: SW, 0x1A01: POSITION}
    found = ethercat(esi(device(*(pdo(i, one, attributes=fixed) for i, one in entries.items()))))
    assert mapped(found.rx_mappings) == {0x1600: [0x6040], 0x1601: [0x607A]}
    assert found.mode_by_sdo and found.fixed_assignment
    assert found.fixed_pdos == tuple(entries)


def test_the_presets_that_serve_csp_best_are_assigned(ethercat):
    presets = {
        0x1701: (CW, (0x60FF, 32)),
        0x1702: (CW, TARGET, MODE, MAX_TORQUE),
        0x1703: (CW, TARGET, MODE, (0x60B8, 16)),
        0x1B01: (SW, POSITION),
        0x1B02: (SW, POSITION, SHOWN_MODE, ERROR, TORQUE),
        0x1B03: (SW, POSITION, SHOWN_MODE, ERROR),
    }
    pdos = [
        pdo(index, *entries, default=index & 0xFF == 1, excludes=set(presets) - {index})
        for index, entries in presets.items()
    ]
    found = ethercat(esi(device(*pdos, coe=ASSIGNABLE)))
    assert (list(mapped(found.rx_mappings)), list(mapped(found.tx_mappings))) == (
        [0x1703],
        [0x1B02],
    )
    assert "no RxPDO that can be assigned" in refusal(ethercat, esi(device(*pdos)))


def test_pdos_are_combined_among_hundreds(ethercat):
    singles = [SW, POSITION, SHOWN_MODE, ERROR, TORQUE] * 60
    pdos = [pdo(0x1A00 + n, one, default=False) for n, one in enumerate(singles)]
    found = ethercat(esi(device(OUTPUTS, *pdos, coe=ASSIGNABLE)))
    assert list(mapped(found.tx_mappings)) == list(range(0x1A00, 0x1A05))


def test_an_editable_pdo_gains_what_the_drive_can_map_and_loses_its_limits(ethercat):
    objects = dictionary((0x607A, "R", ""), (0x6060, "RT", ""), (0x603F, "t", ""), (0x6077, "", ""))
    found = ethercat(esi(device(objects, pdo(0x1600, CW, MAX_TORQUE), INPUTS, coe=EDITABLE)))
    assert mapped(found.rx_mappings) == {0x1600: [0x6040, 0x607A, 0x6060]}
    assert mapped(found.tx_mappings) == {0x1A00: [0x6041, 0x6064, 0x6061, 0x603F]}
    assert not found.fixed_pdos


@pytest.mark.parametrize(
    ("objects", "commands", "expected"),
    [
        ("", "", 1000),
        (dictionary((0x6072, "R", "B80B")), "", 3000),
        (dictionary((0x6072, "R", "B80B")), init_command(0x6072, "F401"), 500),
    ],
)
def test_a_torque_limit_in_a_fixed_pdo_is_never_sent_as_zero(machine, objects, commands, expected):
    outputs = pdo(0x1600, CW, TARGET, MODE, MAX_TORQUE)
    [axis] = machine(esi(device(objects, outputs, INPUTS, commands=commands))).axes
    assert (axis.profile.ethercat.rx_layout[-1].value, axis.startup) == (expected, ())


def test_init_commands_become_startup_writes_unless_the_core_owns_them(machine, draft):
    commands = [
        init_command(0x6060, "fe"),
        init_command(0x60C2, "02", 1),
        init_command(0x1C12, "00"),
        init_command(0x2100, "3412", 3),
        init_command(0x2101, "01", transition="SP"),
        init_command(0x2102, "010203040506"),
        init_command(0x1010, "73617665", 1),
    ]
    text = esi(device(commands="".join(commands)))
    [write] = machine(text).axes[0].startup
    assert (write.index, write.subindex, write.type, write.value) == (0x2100, 3, "u16", 0x1234)
    assert sum("is left out" in note for note in draft(text).notes) == 2


@pytest.mark.parametrize(
    ("words", "expected"), [(["0", "#x700", "#x330"], 0x330), (["#x700"], 0x700), (["#x0"], 0)]
)
def test_the_clock_mode_with_sync0_alone_is_preferred(ethercat, words, expected):
    modes = "".join(f"<OpMode><AssignActivate>{word}</AssignActivate></OpMode>" for word in words)
    assert ethercat(esi(device(dc=f"<Dc>{modes}</Dc>"))).dc_assign_activate == expected


def test_one_of_many_devices_is_named_by_type_name_or_product(draft, ethercat):
    text = esi(
        device(kind="A", name="Small", product=1),
        device(kind="B", name="Large", product=2, revision=5),
        device(kind="B", name="Large", product=2, revision=4),
        "<Device><Type>End cap</Type></Device>",
    )
    listing = refusal(draft, text)
    assert "--device" in listing and '"A": product 0x00000001' in listing and '"Large"' in listing
    assert [ethercat(text, one).product_code for one in ("a", "LARGE", "0x2")] == [1, 2, 2]
    assert (ethercat(text, "B").revision_no, ethercat(text, "B", 4).revision_no) == (5, 4)
    assert "no such device" in refusal(draft, text, "C")


def slots(*inside, attributes='DownloadModuleIdentList="1"'):
    listed = "".join(f'<Slot MinInstances="1" MaxInstances="1">{one}</Slot>' for one in inside)
    return f'<Slots SlotPdoIncrement="16" SlotIndexIncrement="#x800" {attributes}>{listed}</Slots>'


VELOCITY_FIRST = '<ModuleIdent Default="1">#x10</ModuleIdent><ModuleIdent>32</ModuleIdent>'
MODULES = module(
    0x10, pdo(0x1602, CW, (0x60FF, 32), slotted=SLOTTED), pdo(0x1A02, SW, slotted=SLOTTED)
) + module(
    0x20,
    pdo(0x1601, CW, TARGET, MODE, (0, 8), slotted=SLOTTED),
    pdo(0x1A01, SW, POSITION, SHOWN_MODE, slotted=SLOTTED),
    f"<Mailbox><CoE>{init_command(0x2000, '07')}</CoE></Mailbox>",
)


@pytest.mark.parametrize("slot", [VELOCITY_FIRST, "<ModuleClass><Class>axis</Class></ModuleClass>"])
def test_a_slot_gets_the_module_for_csp(machine, slot):
    [axis] = machine(esi(device(slots(slot)), modules=MODULES)).axes
    assert mapped(axis.profile.ethercat.rx_mappings) == {0x1601: [0x6040, 0x607A, 0x6060, 0]}
    assert (axis.profile.ethercat.module_idents, axis.startup[0].value) == ((0x20,), 7)


def test_a_second_slot_shifts_its_indexes_and_stays_off(ethercat, draft):
    text = esi(device(slots(VELOCITY_FIRST, VELOCITY_FIRST)), modules=MODULES)
    assert mapped(ethercat(text).rx_mappings)[0x1612] == [0x6840, 0x68FF]
    assert ethercat(text).module_idents == (0x20, 0x10)
    assert any("Only the first is driven" in note for note in draft(text).notes)


def test_modules_may_lie_in_another_file_but_not_outside_the_folder(tmp_path, ethercat):
    for folder in "maker", "other":
        (tmp_path / folder).mkdir()
    listed = f"<EtherCATModule><Modules>{MODULES}</Modules></EtherCATModule>"
    (tmp_path / "maker" / "modules.xml").write_text(listed)
    text = esi(
        device(slots(VELOCITY_FIRST)), head="<InfoReference>maker\\modules.xml</InfoReference>"
    )
    assert ethercat(text).module_idents == (0x20,)
    (tmp_path / "other" / "drive.xml").write_text(text.replace("maker\\", "../maker/"))
    assert "module 0x00000010" in refusal(profile_from_esi, tmp_path / "other" / "drive.xml")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (esi(device(pdo(0x1600, CW, (0x6062, 32)), INPUTS, coe=EDITABLE)), "no RxPDO has 0x607A"),
        (
            esi(device(pdo(0x1600, ("#x0x6041", 16), TARGET), pdo(0x1A00, ("#x0x6040", 16)))),
            "0x6040 and 0x6041 are swapped",
        ),
        (
            esi(device(OUTPUTS, pdo(0x1A00, SW, (0x6077, 32), POSITION))),
            "maps 0x6077:00 (torque) as 32 bits, but CiA402 makes it 16",
        ),
        (
            esi(device(pdo(0x1600, CW, (0, 4), TARGET), INPUTS)),
            "0x607A:00 (target_pos) starts at bit",
        ),
        (esi(device(pdo(0x1600, ("607A", 32)))), 'RxPdo 0x1600.Entry[0].Index = "607A": must be'),
        (esi(vendor="#x123456789"), "does not fit 32 bits"),
        (esi(device(commands=init_command(0x2000, "abc"))), "pairs of hexadecimal digits"),
        (esi(encoding="klingon"), "save the file as UTF-8"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><EtherCATInfo>&b;</EtherCATInfo>', "XML entity"),
        ("<robot/>", "not a device's ESI"),
        (esi()[:-30], "not valid XML"),
        ("PK\3\4", "zip archive"),
        ("", "not valid XML"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_cannot_serve_is_refused_with_its_cause(draft, text, expected):
    assert expected in refusal(draft, text)


def test_a_file_is_bounded_in_size(tmp_path):
    with (tmp_path / "huge.xml").open("wb") as file:
        file.truncate(markup.MAX_ESI_BYTES + 1)
    assert "64 MiB" in refusal(profile_from_esi, tmp_path / "huge.xml")


def test_a_damaged_file_gives_a_profile_that_compiles_or_a_refusal(machine):
    objects = dictionary((0x6072, "R", "B80B"), (0x603F, "T", ""))
    whole = esi(device(objects, slots(VELOCITY_FIRST), coe=EDITABLE), modules=MODULES)
    pieces = whole.replace(">", ">\0").replace("<", "\0<").replace('"', '\0"\0').split("\0")
    values = [n for n, piece in enumerate(pieces) if piece[:1].isdigit() or piece.startswith("#x")]
    chance, outcomes = random.Random(4), set()
    for _ in range(120):
        damaged = list(pieces)
        for spot in chance.sample(values, 2):
            damaged[spot] = chance.choice(["", "0", "1", "-1", "255", "#xFFFF", "#x6040", "x"])
        try:
            outcomes.add(len(machine("".join(damaged)).axes))
        except ConfigError:
            outcomes.add(0)
    assert outcomes == {0, 1}


def test_of_alternatives_that_all_claim_to_be_assigned_one_is_taken(ethercat):
    both = device(pdo(0x1600, CW, TARGET, MODE), pdo(0x1601, CW, MODE), INPUTS, coe=ASSIGNABLE)
    assert [each.index for each in ethercat(esi(both)).rx_mappings] == [0x1600]

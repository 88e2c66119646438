"""Small ESI files to vary."""

CW, TARGET, MODE = (0x6040, 16), (0x607A, 32), (0x6060, 8)
SW, POSITION, SHOWN_MODE = (0x6041, 16), (0x6064, 32), (0x6061, 8)
ERROR, TORQUE, MAX_TORQUE = (0x603F, 16), (0x6077, 16), (0x6072, 16)
ASSIGNABLE = 'PdoAssign="1"'
EDITABLE = 'PdoAssign="true" PdoConfig="true"'
DC = "<Dc><OpMode><AssignActivate>#x300</AssignActivate></OpMode></Dc>"


def entry(index, bits, name="", slotted=""):
    index = index if isinstance(index, str) else f"#x{index:x}"
    return (
        f"<Entry><Index {slotted}>{index}</Index><SubIndex>0</SubIndex>"
        f"<BitLen>{bits}</BitLen><Name>{name}</Name></Entry>\n"
    )


def pdo(index, *entries, default=True, attributes="", excludes=(), slotted=""):
    tag, manager = ("RxPdo", 2) if index < 0x1A00 else ("TxPdo", 3)
    attributes += f' Sm="{manager}"' if default else ""
    inside = [f"<Exclude>#x{other:x}</Exclude>" for other in excludes]
    inside += [entry(*one, slotted=slotted) for one in entries]
    return f"<{tag} {attributes}><Index {slotted}>#x{index:x}</Index>\n{''.join(inside)}</{tag}>\n"


OUTPUTS = pdo(0x1600, CW, TARGET, MODE)
INPUTS = pdo(0x1A00, SW, POSITION, SHOWN_MODE)


def dictionary(*objects):
    """Each object is its index, the direction in which it can be mapped, and its default."""
    listed = "".join(
        f"<Object><Index>#x{index:x}</Index><Info><DefaultData>{data}</DefaultData></Info>"
        f"<Flags><PdoMapping>{direction}</PdoMapping></Flags></Object>"
        for index, direction, data in objects
    )
    return f"<Profile><Dictionary><Objects>{listed}</Objects></Dictionary></Profile>"


def init_command(index, data, subindex=0, transition="PS"):
    return (
        f"<InitCmd><Transition>{transition}</Transition><Index>#x{index:x}</Index>"
        f"<SubIndex>{subindex}</SubIndex><Data>{data}</Data></InitCmd>"
    )


def device(*parts, kind="S1", name="Servo", product=7, revision=1, coe="", commands="", dc=DC):
    return (
        f'<Device><Type ProductCode="#x{product:x}" RevisionNo="{revision}">{kind}</Type>\n'
        f'<Name LcId="1031">Antrieb</Name><Name LcId="1033">{name}</Name>\n'
        f"{''.join(parts or (OUTPUTS, INPUTS))}"
        f"<Mailbox><CoE {coe}>{commands}</CoE></Mailbox>{dc}</Device>\n"
    )


def module(ident, *parts, kind="axis"):
    named = f'<Type ModuleIdent="#x{ident:x}" ModuleClass="{kind}">M{ident}</Type>'
    return f"<Module>{named}{''.join(parts)}</Module>"


def esi(*devices, modules="", vendor="#x1A5", encoding="UTF-8", head=""):
    return (
        f'<?xml version="1.0" encoding="{encoding}"?>\n<EtherCATInfo>{head}\n'
        f"<Vendor><Id>{vendor}</Id></Vendor>\n<Descriptions><Devices>\n"
        f"{''.join(devices or [device()])}</Devices><Modules>{modules}</Modules></Descriptions>\n"
        "</EtherCATInfo>\n"
    )

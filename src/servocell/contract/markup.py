"""XML as the cell reads it, so that a client can read any URDF that the cell serves."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat


class EntityDeclared(ValueError):
    """Its argument is the entity's name. Entities can make a small file huge."""


def parse_markup(data: bytes | str) -> Element:
    def refuse_entity(name: str, *_: object) -> None:
        raise EntityDeclared(name)

    # Without namespaces, as in ROS: simulator tags often use prefixes that nothing declares.
    parser = expat.ParserCreate()
    builder = TreeBuilder()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.buffer_text = True
    parser.EntityDeclHandler = refuse_entity
    parser.Parse(data.lstrip(), True)
    return builder.close()

"""The tool in space. The core knows only joints, so all of this is worked out in the client."""

"""The generated documents that ship with the package."""

from pathlib import Path

CONTRACT_FILE = Path(__file__).with_name("contract.json")  # its SHA-256 is capabilities_digest
OPENAPI_FILE = Path(__file__).with_name("openapi.json")

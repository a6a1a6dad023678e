"""Take a bank or a protocol by its name or path too.

The readers are in a higher layer, and load only when a name is given.
"""

from pathlib import Path

from catengine.errors import expect
from catengine.spec.bank import Bank
from catengine.spec.protocol import Protocol

BankOrName = Bank | str | Path
ProtocolOrName = Protocol | str | Path


def as_bank(bank: BankOrName) -> Bank:
    if isinstance(bank, str | Path):
        from catengine.files.banks import load_bank

        return load_bank(bank)
    expect(bank, Bank, "a bank's name or path, load_bank(), or the `bank` of a result")
    return bank


def as_protocol(protocol: ProtocolOrName) -> Protocol:
    if isinstance(protocol, str | Path):
        from catengine.files.protocols import load_protocol

        return load_protocol(protocol)
    expect(protocol, Protocol, "a protocol's name or path, load_protocol(), or the `protocol` of a design")
    return protocol

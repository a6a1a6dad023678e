"""Take a port."""

import socket

from catengine.errors import InputError
from catengine.findings import advice


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = f"Cannot listen on {host}, port {port}: {error.strerror}. "
        raise InputError(cause + advice("Try another {port}.")) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets this only on sockets that it makes
    return listener

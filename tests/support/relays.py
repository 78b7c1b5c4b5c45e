"""A relay on loopback that mistreats the connections which it carries."""

import socket
import threading
from contextlib import contextmanager, suppress


@contextmanager
def relaying(port, alter):
    """Yield a port whose connections go on to `port`.

    `alter` gets each piece with the socket that it came from. It returns the bytes to pass on, or
    None to cut that connection.
    """
    listener = socket.create_server(("127.0.0.1", 0))

    def carry(source, target):
        with suppress(OSError):
            while (data := source.recv(65_536)) and (data := alter(source, data)) is not None:
                target.sendall(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                caller = listener.accept()[0]
                try:
                    pair = caller, socket.create_connection(("127.0.0.1", port))
                except ConnectionRefusedError:
                    caller.close()
                    continue
                for way in (pair, pair[::-1]):
                    way[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=carry, args=way, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)

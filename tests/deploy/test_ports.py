import socket

import pytest

from ports import free_port
from stream_harness.engine.deploy import ports
from stream_harness.model.errors import TargetError


class Holder:
    pass


def test_a_reserved_port_is_free_to_listen_on_and_is_never_given_twice(monkeypatch):
    holder = Holder()
    port = ports.reserve_port(holder)
    socket.create_server((ports.LOOPBACK, port)).close()
    monkeypatch.setattr(ports, "_LASTING_PORTS", [port, free_port()])
    monkeypatch.setattr(ports, "_TRIES", 2)
    with pytest.raises(TargetError, match="no free port"):
        ports.reserve_port(Holder())
    del holder
    assert ports.reserve_port(Holder()) == port

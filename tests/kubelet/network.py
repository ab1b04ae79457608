"""The addresses in the test's network namespace, and the name server that the nodes use."""

import socket
import socketserver
import struct
import threading

from processes import run

SERVICE_RANGE = "10.96.0.0/24"
# The API server listens on the address of the `kubernetes` Service itself, so that the nodes need no kube-proxy.
API_SERVER = "10.96.0.1"
# Kubelets give this address to pods with `dnsPolicy: ClusterFirst`. Nothing answers there.
CLUSTER_DNS = "10.96.0.10"
# The provider and the name server.
HOST = "10.200.0.1"
PROVIDER_NAME = "machines.test"


class NameServer(socketserver.BaseRequestHandler):
    """Knows the provider's IPv4 address and nothing else. RFC 1035, section 4.1, has the format."""

    def handle(self) -> None:
        query, connection = self.request
        end_of_name = query.index(0, 12) + 1
        name, type_and_class = query[12:end_of_name], query[end_of_name : end_of_name + 4]
        known = name == b"".join(bytes([len(label)]) + label.encode() for label in f"{PROVIDER_NAME}.".split("."))
        answer = b""
        if known and type_and_class == struct.pack("!HH", 1, 1):
            answer = name + type_and_class + struct.pack("!IH", 60, 4) + socket.inet_aton(HOST)
        no_error, no_such_name = 0x8580, 0x8583
        header = query[:2] + struct.pack("!5H", no_error if known else no_such_name, 1, bool(answer), 0, 0)
        connection.sendto(header + name + type_and_class + answer, self.client_address)


def start() -> None:
    if run("ip", "address", "show", "up"):
        raise SystemExit("This is not a new network namespace. Start the test with tests/kubelet/run.")
    ip("link set lo up", f"address add {API_SERVER} dev lo", f"address add {HOST} dev lo")
    threading.Thread(target=socketserver.UDPServer((HOST, 53), NameServer).serve_forever, daemon=True).start()


def ip(*commands: str) -> None:
    run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")

"""Boots QEMU guests that run containerd and a kubelet. `init` is the guest's side of this."""

import io
import itertools
import json
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

import network
from control_plane import Cluster, Json

RESERVED_MILLICORES = 70
MAX_PODS = 20

# The mitigations of speculative execution are slow to emulate, and an emulated processor does not speculate.
KERNEL_ARGUMENTS = (
    "root=/dev/vda rw init=/usr/local/bin/init console=ttyS0 quiet panic=-1 net.ifnames=0 mitigations=off"
)

CONTAINERD = """\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
cni.bin_dir = "/usr/lib/cni"
"""


@dataclass
class Machine:
    name: str
    cpus: int
    memory_mib: int
    # The archives in the guest's /images that containerd imports, since there is no registry to pull from.
    images: list[str]
    provider_id: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Json] = field(default_factory=list)


class Guests:
    def __init__(self, cluster: Cluster, debian_roots: Path) -> None:
        self._cluster = cluster
        self._qemu, self._node = debian_roots / "qemu", debian_roots / "node"
        self._numbers = itertools.count(1)

    def boot(self, machine: Machine) -> subprocess.Popen[bytes]:
        """Each guest has a link of its own to the test's namespace, which also has a route to the guest's pods."""
        number = next(self._numbers)
        tap, gateway, address, pods = (
            f"tap{number}",
            f"10.200.{number}.1",
            f"10.200.{number}.2",
            f"10.244.{number}.0/24",
        )
        network.ip(
            f"tuntap add {tap} mode tap",
            f"address add {gateway}/24 dev {tap}",
            f"link set {tap} up",
            f"route add {pods} via {address}",
        )
        settings = self._cluster.folder / f"{machine.name}.tar"
        write_archive(settings, network_files(gateway, address, pods) | self._node_files(machine, address))
        libraries = self._qemu / "usr/lib/x86_64-linux-gnu"
        return self._cluster.processes.start(
            machine.name,
            *("env", f"QEMU_MODULE_DIR={libraries}/qemu", f"TMPDIR={self._cluster.folder}"),
            self._qemu / "lib/x86_64-linux-gnu/ld-linux-x86-64.so.2",
            *("--library-path", f"{libraries}:{self._qemu}/lib/x86_64-linux-gnu"),
            self._qemu / "usr/bin/qemu-system-x86_64",
            *("-L", self._qemu / "usr/share/qemu", "-L", self._qemu / "usr/share/seabios"),
            *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio"),
            *("-accel", "tcg", "-smp", str(machine.cpus), "-m", str(machine.memory_mib)),
            *("-kernel", self._node / "vmlinuz", "-initrd", self._node / "initrd.img"),
            *("-append", KERNEL_ARGUMENTS),
            *("-drive", f"file={self._cluster.folder}/root.img,format=raw,if=virtio,snapshot=on"),
            *("-drive", f"file={settings},format=raw,if=virtio,readonly=on"),
            *("-netdev", f"tap,id=link,ifname={tap},script=no,downscript=no"),
            *("-device", "virtio-net-pci,netdev=link,romfile=", "-device", "virtio-rng-pci"),
        )

    def stop(self, name: str) -> None:
        self._cluster.processes.stop(name)

    def _node_files(self, machine: Machine, address: str) -> dict[str, str]:
        cert, key = self._cluster.certificate(machine.name, f"/O=system:nodes/CN=system:node:{machine.name}", address)
        configuration = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": "/etc/node/ca.crt"}},
            "tlsCertFile": "/etc/node/tls.crt",
            "tlsPrivateKeyFile": "/etc/node/tls.key",
            "clusterDNS": [network.CLUSTER_DNS],
            "clusterDomain": "cluster.local",
            "kubeReserved": {"cpu": f"{RESERVED_MILLICORES}m"},
            "maxPods": MAX_PODS,
            "providerID": machine.provider_id,
            "registerWithTaints": machine.taints,
        }
        flags = [
            "--config=/etc/node/kubelet.json",
            "--kubeconfig=/etc/node/kubeconfig",
            f"--node-ip={address}",
            # Measuring the containers would otherwise take much of an emulated processor.
            "--housekeeping-interval=1m",
            "--node-labels=" + ",".join(f"{label}={value}" for label, value in machine.labels.items()),
        ]
        return {
            "etc/hostname": machine.name,
            "etc/containerd/config.toml": CONTAINERD,
            "etc/node/images": "\n".join(f"/images/{image}.tar" for image in machine.images),
            "etc/node/ca.crt": self._cluster.ca.read_text(),
            "etc/node/tls.crt": cert.read_text(),
            "etc/node/tls.key": key.read_text(),
            "etc/node/kubeconfig": self._cluster.kubeconfig(cert, key),
            "etc/node/kubelet.json": json.dumps(configuration),
            "etc/node/kubelet-flags": "\n".join(flags),
        }


def network_files(gateway: str, address: str, pods: str) -> dict[str, str]:
    ipam = {"type": "host-local", "subnet": pods, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "isGateway": True, "ipam": ipam}
    commands = [
        "link set lo up",
        "link set eth0 up",
        f"address add {address}/24 dev eth0",
        f"route add default via {gateway}",
    ]
    return {
        "etc/node/ip-commands": "\n".join(commands),
        "etc/resolv.conf": f"nameserver {network.HOST}",
        "etc/hosts": "127.0.0.1 localhost",
        "etc/cni/net.d/pods.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}),
    }


def write_archive(path: Path, files: dict[str, str]) -> None:
    with tarfile.open(path, "w") as archive:
        for name, text in files.items():
            content = f"{text}\n".encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))

"""A real Kubernetes control plane on loopback."""

import json
import os
import secrets
import shutil
import socket
import subprocess
from pathlib import Path

from api import Api, Json
from waiting import wait_for

# The rate limit of the scheduler and the controller manager. At their defaults, it would decide how long a burst takes.
CALLS_PER_SECOND = 200


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Cluster:
    """Owns every process that it spawns, until `close`. Their logs stay in the folder."""

    def __init__(self, programs: dict[str, Path], folder: Path) -> None:
        self.ca, self.cert, self.key = folder / "ca.crt", folder / "tls.crt", folder / "tls.key"
        self._programs = programs
        self._folder = folder
        self._kubeconfig = folder / "kubeconfig"
        self._port = free_port()
        self._processes: list[subprocess.Popen[bytes]] = []
        token = secrets.token_hex(16)
        self._write_certificates()
        self._write_credentials(token)
        self.api = Api(self._port, self.ca, token)

    def start(self) -> None:
        """Starts all but the scheduler, whose configuration depends on how Tenon steers."""
        etcd = f"http://127.0.0.1:{free_port()}"
        self.spawn(
            self._programs["etcd"],
            f"--data-dir={self._folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            "--unsafe-no-fsync",
        )
        self.spawn(
            self._programs["kube-apiserver"],
            f"--etcd-servers={etcd}",
            f"--secure-port={self._port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.cert}",
            f"--tls-private-key-file={self.key}",
            f"--token-auth-file={self._folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=benchmark",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--disable-admission-plugins=ServiceAccount",
        )
        wait_for("kube-apiserver", 120, lambda: self.api.call("GET", "/readyz") is not None)
        self.spawn(
            self._programs["kube-controller-manager"],
            f"--kubeconfig={self._kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            f"--kube-api-qps={CALLS_PER_SECOND}",
            f"--kube-api-burst={2 * CALLS_PER_SECOND}",
            "--node-monitor-grace-period=1h",  # The simulated kubelets send no heartbeats.
        )

    def start_scheduler(self, settings: Json) -> None:
        connection = {"kubeconfig": str(self._kubeconfig), "qps": CALLS_PER_SECOND, "burst": 2 * CALLS_PER_SECOND}
        configuration = settings | {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": connection,
        }
        path = self._folder / "scheduler.json"
        path.write_text(json.dumps(configuration))
        self.spawn(self._programs["kube-scheduler"], f"--config={path}", "--secure-port=0")

    def spawn(self, program: Path, *arguments: str) -> subprocess.Popen[bytes]:
        environment = os.environ | {"KUBECONFIG": str(self._kubeconfig)}
        with (self._folder / f"{program.name}.log").open("wb") as log:
            process = subprocess.Popen(
                [program, *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
            )
        self._processes.append(process)
        return process

    def kubectl(self, *arguments: str, stdin: str = "") -> None:
        command = [str(self._programs["kubectl"]), f"--kubeconfig={self._kubeconfig}", *arguments]
        subprocess.run(command, input=stdin, stdout=subprocess.DEVNULL, text=True, check=True)

    def apply(self, *objects: Json) -> None:
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", stdin=manifest)

    def close(self) -> None:
        self.api.close()
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        shutil.rmtree(self._folder / "etcd", ignore_errors=True)

    def _write_certificates(self) -> None:
        """An authority, and one certificate for loopback that both the API server and Tenon serve."""

        def issue(*arguments: str) -> None:
            command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", *arguments]
            subprocess.run(command, cwd=self._folder, capture_output=True, check=True)

        issue("-subj", "/CN=benchmark", "-keyout", "ca.key", "-out", self.ca.name)
        issue(
            *("-subj", "/CN=localhost", "-keyout", self.key.name, "-out", self.cert.name),
            *("-CA", self.ca.name, "-CAkey", "ca.key"),
            *("-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
        )

    def _write_credentials(self, token: str) -> None:
        """One administrator, whom every program acts as."""
        (self._folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": str(self.ca)}
        context = {"cluster": "benchmark", "user": "admin", "namespace": "default"}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "benchmark",
            "clusters": [{"name": "benchmark", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "benchmark", "context": context}],
        }
        self._kubeconfig.write_text(json.dumps(kubeconfig))

"""Installs and starts Tenon through its command line alone, so that any build can be measured."""

import os
import ssl
import subprocess
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus
from http.client import HTTPSConnection
from pathlib import Path

import yaml

from cluster import Cluster, free_port
from waiting import wait_for


class Steering(StrEnum):
    """Only the scheduler's configuration differs. Tenon finds out for itself whether its extender is called."""

    EXTENDER = "extender"
    BINDING = "binding"


@dataclass(frozen=True)
class Usage:
    """What the process has used since it started."""

    cpu_seconds: float
    peak_mib: int


class Tenon:
    """A `tenon serve` with default settings, and the scheduler that goes with it."""

    def __init__(self, program: Path, cluster: Cluster, provider_url: str, steering: Steering) -> None:
        self._program = program
        self._port = free_port()
        self._tls = ssl.create_default_context(cafile=cluster.ca)
        address = (f"--url=https://127.0.0.1:{self._port}", f"--ca-file={cluster.ca}")

        cluster.kubectl("apply", "--server-side", "--filename=-", stdin=self._manifests("crds"))
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        if steering is Steering.EXTENDER:
            configuration = yaml.safe_load(self._manifests("scheduler-config", *address))
            cluster.start_scheduler({key: configuration[key] for key in ("extenders", "percentageOfNodesToScore")})
        else:
            cluster.start_scheduler({})
        self._process = cluster.spawn(
            program,
            "serve",
            "--provider=http",
            f"--provider-url={provider_url}",
            f"--listen=127.0.0.1:{self._port}",
            f"--tls-cert={cluster.cert}",
            f"--tls-key={cluster.key}",
        )
        wait_for("Tenon to be ready", 60, self._is_ready)
        cluster.kubectl("apply", "--filename=-", stdin=self._manifests("webhooks", *address))

    def usage(self) -> Usage:
        self._require_running()
        proc = Path("/proc", str(self._process.pid))
        # proc_pid_stat(5): utime and stime are the 12th and 13th fields after the name, which may hold spaces.
        user, system = (proc / "stat").read_text().rpartition(")")[2].split()[11:13]
        peak_kib = (proc / "status").read_text().partition("VmHWM:")[2].split()[0]
        return Usage((int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(peak_kib) // 1024)

    def _manifests(self, *arguments: str) -> str:
        return subprocess.check_output([self._program, "manifests", *arguments], text=True)

    def _require_running(self) -> None:
        if (status := self._process.poll()) is not None:
            raise RuntimeError(f"Tenon has exited with status {status}; see {self._program.name}.log")

    def _is_ready(self) -> bool:
        self._require_running()
        try:
            with closing(HTTPSConnection("127.0.0.1", self._port, context=self._tls, timeout=2)) as connection:
                connection.request("GET", "/readyz")
                return connection.getresponse().status == HTTPStatus.OK
        except OSError:
            return False

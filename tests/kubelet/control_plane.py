"""A control plane that real kubelets can join: it has a certificate authority, and authorizes nodes as kubeadm's does."""

import base64
import json
from pathlib import Path
from typing import Any

import network
from processes import Failure, Processes, run

Json = dict[str, Any]

NEW_CERTIFICATE = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"


class Cluster:
    def __init__(self, processes: Processes) -> None:
        self.processes = processes
        self.folder = processes.folder
        self.ca, self._ca_key = self.folder / "ca.crt", self.folder / "ca.key"
        run(*NEW_CERTIFICATE.split(), "-subj", "/CN=test", "-out", self.ca, "-keyout", self._ca_key)
        self.admin = self.folder / "kubeconfig"
        self.admin.write_text(self.kubeconfig(*self.certificate("admin", "/O=system:masters/CN=admin")))

    def certificate(self, name: str, subject: str, address: str | None = None) -> tuple[Path, Path]:
        """Returns a certificate and its key. With an address, a server can use it too."""
        cert, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        run(
            *NEW_CERTIFICATE.split(),
            *("-CA", self.ca, "-CAkey", self._ca_key, "-subj", subject, "-out", cert, "-keyout", key),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *(("-addext", f"subjectAltName=IP:{address}") if address else ()),
        )
        return cert, key

    def kubeconfig(self, cert: Path, key: Path) -> str:
        ca_data, cert_data, key_data = (base64.b64encode(file.read_bytes()).decode() for file in (self.ca, cert, key))
        cluster = {"server": f"https://{network.API_SERVER}", "certificate-authority-data": ca_data}
        return json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [
                    {"name": "test", "user": {"client-certificate-data": cert_data, "client-key-data": key_data}}
                ],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            }
        )

    def start_api_server(self) -> None:
        cert, key = self.certificate("api-server", "/CN=kube-apiserver", network.API_SERVER)
        policy = self.folder / "audit-policy.json"
        rules = [{"level": "Metadata", "userGroups": ["system:serviceaccounts", "system:nodes"]}]
        policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
        self.processes.start("etcd", "etcd", f"--data-dir={self.folder}/etcd", "--unsafe-no-fsync")
        self.processes.start(
            "kube-apiserver",
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--bind-address={network.API_SERVER}",
            f"--advertise-address={network.HOST}",
            "--secure-port=443",
            f"--service-cluster-ip-range={network.SERVICE_RANGE}",
            f"--tls-cert-file={cert}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={self.ca}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={cert}",
            f"--service-account-signing-key-file={key}",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
            f"--kubelet-certificate-authority={self.ca}",
            f"--kubelet-client-certificate={self.folder}/admin.crt",
            f"--kubelet-client-key={self.folder}/admin.key",
            "--kubelet-preferred-address-types=InternalIP",
            # Without kube-proxy, the API server must call a webhook at the address of one of its ready pods.
            "--enable-aggregator-routing",
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self.folder}/audit.log",
        )
        self.processes.wait_for("the API server is ready", lambda: self.refusal("get", "--raw=/readyz") is None)

    def start_controllers(self) -> None:
        common = [f"--kubeconfig={self.admin}", "--secure-port=0", "--leader-elect=false"]
        self.processes.start("kube-scheduler", "kube-scheduler", *common)
        self.processes.start(
            "kube-controller-manager",
            "kube-controller-manager",
            *common,
            f"--root-ca-file={self.ca}",
            # The controller manager would otherwise create this folder under the host's /usr.
            f"--flex-volume-plugin-dir={self.folder}/flex-volumes",
        )

    def kubectl(self, *arguments: str) -> str:
        return run("kubectl", f"--kubeconfig={self.admin}", f"--cache-dir={self.folder}/cache", *arguments)

    def refusal(self, *arguments: str) -> str | None:
        """Returns kubectl's error, or None if it succeeds."""
        try:
            self.kubectl(*arguments)
        except Failure as failure:
            return str(failure)
        return None

    def get(self, *arguments: str) -> list[Json]:
        items: list[Json] = json.loads(self.kubectl("get", "--output=json", *arguments))["items"]
        return items

    def calls_by(self, user: str) -> list[Json]:
        """The audit events of the calls that the API server has answered."""
        # The last line may still be incomplete.
        events = map(json.loads, (self.folder / "audit.log").read_text().split("\n")[:-1])
        return [event for event in events if event["user"]["username"] == user and "responseStatus" in event]

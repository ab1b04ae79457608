"""Finds, builds or installs the programs that a run starts."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]

# Both are as in src/sim/binaries/mod.rs, which fills the cache that is read here.
KUBERNETES_VERSION = "1.34.3"
KUBERNETES_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


@dataclass(frozen=True)
class Programs:
    tenon: Path
    kubernetes: dict[str, Path]


def find_or_install(given_tenon: Path | None) -> Programs:
    if given_tenon and not shutil.which(given_tenon.absolute()):
        sys.exit(f"{given_tenon} is not a program")
    if not shutil.which("openssl"):
        sys.exit("openssl is needed: put it on PATH")
    tenon = given_tenon.absolute() if given_tenon else _build_tenon()
    kubernetes = _find_kubernetes() or _install_kubernetes(tenon)
    if not kubernetes:
        sys.exit(f"Put {', '.join(KUBERNETES_PROGRAMS)} in the folder that KUBEBUILDER_ASSETS names")
    return Programs(tenon, kubernetes)


def _build_tenon() -> Path:
    """Takes the program's path from Cargo, whose configuration may put it anywhere."""
    command = ["cargo", "build", "--release", "--locked", "--bin=tenon", "--message-format=json-render-diagnostics"]
    output = subprocess.check_output(command, cwd=REPOSITORY, text=True)
    messages = map(json.loads, output.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def _find_kubernetes() -> dict[str, Path] | None:
    """Looks where the tests look. One place must have every program, so that versions are not mixed."""
    given = os.pathsep.join(filter(None, map(os.environ.get, ("KUBEBUILDER_ASSETS", "PATH"))))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    for place in (given, cache / "tenon" / f"kubernetes-{KUBERNETES_VERSION}" / "bin"):
        found = {name: Path(path) for name in KUBERNETES_PROGRAMS if (path := shutil.which(name, path=place))}
        if len(found) == len(KUBERNETES_PROGRAMS):
            return found
    return None


def _install_kubernetes(tenon: Path) -> dict[str, Path] | None:
    """Runs the demo, which installs the programs into the cache, so that the project has only one installer."""
    print("Running `tenon demo` once, to install Kubernetes", file=sys.stderr)
    subprocess.run([tenon, "demo"], stdout=subprocess.DEVNULL, check=False)
    return _find_kubernetes()

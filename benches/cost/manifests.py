"""The Kubernetes objects that a run applies."""

from api import Json
from keys import CAPACITY_TYPE, GPU, HOSTNAME, RUN_SECONDS, WORKLOAD, ZONE
from workloads import Workload


def node_pool(*, consolidate: bool) -> Json:
    """The NodePool that Karpenter was given. The HTTP provider does not look its node class up."""
    template = {
        "requirements": [{"key": CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]}],
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
    }
    if consolidate:
        disruption = {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"}
    else:
        disruption = {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "30s"}
    spec = {"template": {"spec": template}, "disruption": disruption}
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec": spec}


def deployment(workload: Workload, version: int | None = None) -> Json:
    """Applying it with another `version` starts a rollout."""
    template = _pod_template(workload)
    if version is not None:
        template["metadata"]["annotations"] = {"version": str(version)}
    spec = {"replicas": workload.replicas, "selector": _selector(workload), "template": template}
    return _object("apps/v1", "Deployment", workload, spec)


def daemon_set(workload: Workload) -> Json:
    template = _pod_template(workload)
    template["spec"] |= {"tolerations": [{"operator": "Exists"}], "priorityClassName": "system-node-critical"}
    return _object("apps/v1", "DaemonSet", workload, {"selector": _selector(workload), "template": template})


def job(workload: Workload, seconds: int) -> Json:
    """An evicted pod counts as a failed one, so the Job has a `backoffLimit` that evictions will not reach."""
    template = _pod_template(workload)
    template["metadata"]["annotations"] = {RUN_SECONDS: str(seconds)}
    template["spec"]["restartPolicy"] = "Never"
    pods = workload.replicas
    spec = {"parallelism": pods, "completions": pods, "backoffLimit": 1000, "template": template}
    return _object("batch/v1", "Job", workload, spec)


def _object(api_version: str, kind: str, workload: Workload, spec: Json) -> Json:
    metadata = {"name": workload.name, "namespace": "default"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _selector(workload: Workload) -> Json:
    return {"matchLabels": {WORKLOAD: workload.name}}


def _pod_template(workload: Workload) -> Json:
    resources = {"requests": {"cpu": f"{workload.cpu_milli}m", "memory": f"{workload.memory_mib}Mi"}}
    if workload.gpus:
        resources["limits"] = {GPU: str(workload.gpus)}
    spec: Json = {"containers": [{"name": "main", "image": "pause", "resources": resources}]}
    own_pods = {"labelSelector": _selector(workload)}
    if workload.zone_spread:
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **own_pods}
        spec["topologySpreadConstraints"] = [spread]
    if workload.one_per_node:
        term = {"topologyKey": HOSTNAME, **own_pods}
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return {"metadata": {"labels": {WORKLOAD: workload.name}}, "spec": spec}

"""The steps of the test and what each must show. `run` starts this in namespaces of its own."""

import sys
from pathlib import Path

import network
import provider
from control_plane import Cluster, Json
from guests import Guests, Machine
from processes import Failure, Processes, expect, run

HERE = Path(__file__).parent
TENON = "system:serviceaccount:tenon:tenon"
# Of workload.yaml.
PODS = 7
CPU = "930m"


def name(thing: Json) -> str:
    return str(thing["metadata"]["name"])


def has_condition(thing: Json, kind: str, status: str = "True") -> bool:
    conditions = thing.get("status", {}).get("conditions", [])
    return any(condition["type"] == kind and condition["status"] == status for condition in conditions)


def wait_for_ready_pods(cluster: Cluster, namespace: str, count: int) -> list[Json]:
    def ready() -> list[Json] | None:
        pods = cluster.get("pods", f"--namespace={namespace}")
        for pod in pods:
            if pod["status"]["phase"] == "Failed":
                raise Failure(f"the pod {name(pod)} failed: {pod['status'].get('message')}")
        return pods if sum(has_condition(pod, "Ready") for pod in pods) == count else None

    return cluster.processes.wait_for(f"{count} pods are ready in the namespace {namespace}", ready)


def a_kubelet_runs_the_chart(cluster: Cluster, guests: Guests, commit: str) -> None:
    guests.boot(Machine("system", cpus=1, memory_mib=2048, images=["pause", "tenon"]))
    cluster.kubectl("create", "namespace", "tenon")
    cluster.kubectl("label", "namespace", "tenon", "pod-security.kubernetes.io/enforce=restricted")
    values = [
        "provider=http",
        f"env.TENON_PROVIDER_URL=http://{network.PROVIDER_NAME}:{provider.PORT}",
        "image.repository=localhost/tenon",
        "image.tag=test",
        "dnsPolicy=Default",
    ]
    run(
        *("env", f"KUBECACHEDIR={cluster.folder}/cache", "helm", f"--kubeconfig={cluster.admin}"),
        *("install", "tenon", HERE / "../../manifests/chart", "--namespace=tenon", "--set", ",".join(values)),
    )
    # The garbage collector looks for new kinds only every 30 s, so it starts after the CRDs are there.
    cluster.start_controllers()
    cluster.processes.wait_for(
        "the system node is ready", lambda: any(has_condition(node, "Ready") for node in cluster.get("nodes"))
    )
    wait_for_ready_pods(cluster, "tenon", 2)

    refusal = cluster.refusal("create", "--namespace=tenon", "--dry-run=server", f"--filename={HERE}/one-more.yaml")
    expect("the namespace refuses an ordinary pod", 'violates PodSecurity "restricted' in (refusal or ""), True)
    version = cluster.kubectl("exec", "--namespace=tenon", "deployment/tenon", "--", "tenon", "--version").strip()
    expect(f"`{version}` names the commit {commit:.12}", commit[:12] in version, True)

    # The webhooks fail open, so only a refusal shows that the API server reaches them and trusts their certificate.
    annotate = [
        "annotate",
        "--local",
        f"--filename={HERE}/nodepool.yaml",
        "--output=json",
        "tenon.sh/eviction-cost=some",
    ]
    invalid = cluster.folder / "invalid-pool.json"
    invalid.write_text(cluster.kubectl(*annotate))
    cluster.processes.wait_for(
        "Tenon's webhook refuses an invalid NodePool",
        lambda: "denied the request" in (cluster.refusal("create", "--dry-run=server", f"--filename={invalid}") or ""),
    )


def a_kubelet_joins_and_is_filled(cluster: Cluster, cloud: provider.Provider) -> list[Json]:
    cluster.kubectl("create", f"--filename={HERE}/workload.yaml")
    # The pool comes last, so that one plan covers all the pods. The DaemonSet has no pod yet.
    cluster.processes.wait_for(
        "the workload is unschedulable",
        lambda: sum(has_condition(pod, "PodScheduled", "False") for pod in cluster.get("pods")) == PODS - 1,
    )
    cluster.kubectl("create", f"--filename={HERE}/nodepool.yaml")
    [instance, *_] = cluster.processes.wait_for("Tenon has launched an instance", lambda: cloud.instances)
    expect("the instance is of the small type", instance.description["instanceType"], "small")
    expect(f"Tenon has planned {CPU} for it", instance.launch["resources"]["cpu"], CPU)

    cluster.processes.wait_for(
        "the claim is initialized", lambda: any(has_condition(one, "Initialized") for one in cluster.get("nodeclaims"))
    )
    pods = wait_for_ready_pods(cluster, "default", PODS)
    [claim], [node] = cluster.get("nodeclaims"), cluster.get("nodes", "--selector=karpenter.sh/nodepool=shop")
    expect("the claim names the node", claim["status"]["nodeName"], name(node))
    expect("the node has the instance's provider ID", node["spec"]["providerID"], instance.description["providerID"])
    expect("the node has its type's label", node["metadata"]["labels"]["node.kubernetes.io/instance-type"], "small")
    expect("only the pool's taint is left", [taint["key"] for taint in node["spec"]["taints"]], ["example.com/team"])
    expect(f"the kubelet can allocate {CPU}", node["status"]["allocatable"]["cpu"], CPU)
    expect("every pod runs on the node", [pod["spec"].get("nodeName") for pod in pods], [name(node)] * PODS)

    cluster.kubectl("create", f"--filename={HERE}/one-more.yaml")
    [judged] = cluster.processes.wait_for(
        "the kubelet has judged a pod of one more millicore",
        lambda: cluster.get("pods", "--field-selector=metadata.name=one-more,status.phase!=Pending"),
    )
    expect("the node has no millicore left", judged["status"].get("reason"), "OutOfcpu")
    cluster.kubectl("delete", "pod", "one-more")
    return pods


def the_node_is_drained_and_removed(cluster: Cluster, cloud: provider.Provider, pods: list[Json]) -> None:
    # Had only the claim been deleted, Tenon would launch another node for the Deployment's new pods.
    cluster.kubectl("delete", "nodepool", "shop", "--wait=false")
    cluster.processes.wait_for(
        "the claim and its node are gone",
        lambda: [name(thing) for thing in cluster.get("nodeclaims,nodes")] == ["system"],
    )
    expect("Tenon launched one instance in all", len(cloud.instances), 1)
    [instance] = cloud.instances
    if instance.last_pods is None or instance.guest.poll() is None:
        raise Failure("Tenon released the node while its guest still ran")

    removals = {
        (call["objectRef"]["name"], call["objectRef"].get("subresource", call["verb"]))
        for call in cluster.calls_by(TENON)
        if call["responseStatus"]["code"] < 300
        and call.get("objectRef", {}).get("resource") == "pods"
        and (call["verb"] == "delete" or call["objectRef"].get("subresource") == "eviction")
    }
    expect("Tenon evicted every pod and deleted none", removals, {(name(pod), "eviction") for pod in pods})
    # A kubelet reports a pod's final phase once its containers have stopped, and deletes the pod a little later.
    running = [name(pod) for pod in instance.last_pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]
    expect("the kubelet had stopped every pod when Tenon deleted the instance", running, [])


def tenon_stops_cleanly(cluster: Cluster) -> None:
    # The finalizer keeps a deleted pod in the API, with the exit code of its container.
    for pod in cluster.get("pods", "--namespace=tenon"):
        cluster.kubectl(
            "patch", "pod", name(pod), "--namespace=tenon", '--patch={"metadata": {"finalizers": ["example.com/keep"]}}'
        )
    cluster.kubectl("scale", "deployment/tenon", "--namespace=tenon", "--replicas=0")
    cluster.processes.wait_for(
        "the kubelet has stopped both replicas",
        lambda: not cluster.get("pods", "--namespace=tenon", "--field-selector=status.phase=Running"),
    )
    containers = [pod["status"]["containerStatuses"][0] for pod in cluster.get("pods", "--namespace=tenon")]
    expect(
        "both exited by themselves on SIGTERM", [one["state"]["terminated"]["exitCode"] for one in containers], [0, 0]
    )
    expect("neither was ever restarted", [one["restartCount"] for one in containers], [0, 0])
    denied = [call["requestURI"] for call in cluster.calls_by(TENON) if call["responseStatus"]["code"] == 403]
    expect("the API server denied Tenon nothing", denied, [])


def save_state(cluster: Cluster) -> None:
    """Writes what the cluster knows beside the logs of the processes, as far as it still answers."""
    for file, command in {
        "objects.yaml": "get nodes,nodeclaims,pods --all-namespaces --output=yaml",
        "events.log": "events --all-namespaces",
        "tenon.log": "logs --namespace=tenon --selector=app.kubernetes.io/name=tenon --prefix --tail=-1",
    }.items():
        try:
            text = cluster.kubectl(*command.split(), "--request-timeout=30s")
        except Failure as failure:
            text = str(failure)
        (cluster.folder / file).write_text(text)


def main(folder: str, debian_roots: str, commit: str) -> None:
    network.start()
    cluster = Cluster(Processes(Path(folder)))
    guests = Guests(cluster, Path(debian_roots))
    cloud = provider.Provider(cluster, guests)
    cloud.serve()
    try:
        cluster.start_api_server()
        a_kubelet_runs_the_chart(cluster, guests, commit)
        pods = a_kubelet_joins_and_is_filled(cluster, cloud)
        the_node_is_drained_and_removed(cluster, cloud, pods)
        tenon_stops_cleanly(cluster)
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
    finally:
        save_state(cluster)
    print("PASSED")


if __name__ == "__main__":
    main(*sys.argv[1:])

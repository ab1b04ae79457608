# Pods that need 930m together, which is all that the kubelet of a small instance can allocate.
# Each one adds up its CPU by a different rule of Kubernetes.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      nodeSelector: {example.com/team: shop}
      tolerations: [{key: example.com/team, operator: Exists}]
      containers:
        - {name: main, image: "localhost/pause:test", resources: {requests: {cpu: 53m}}}
---
# 3 × 101m. A limit stands for a request that is missing.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {example.com/team: shop}
      tolerations: [{key: example.com/team, operator: Exists}]
      containers:
        - {name: main, image: "localhost/pause:test", resources: {limits: {cpu: 101m}}}
---
# 190m, which is the sidecar and the init container that runs beside it.
apiVersion: v1
kind: Pod
metadata: {name: sidecar}
spec:
  nodeSelector: {example.com/team: shop}
  tolerations: [{key: example.com/team, operator: Exists}]
  initContainers:
    - {name: sidecar, image: "localhost/pause:test", restartPolicy: Always, resources: {requests: {cpu: 40m}}}
    - {name: init, image: "localhost/pause:test", command: [/usr/bin/catatonit, -V], resources: {requests: {cpu: 150m}}}
  containers:
    - {name: main, image: "localhost/pause:test", resources: {requests: {cpu: 60m}}}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: costly}
handler: runc
overhead: {podFixed: {cpu: 33m}}
---
# 153m, with the overhead of its RuntimeClass.
apiVersion: v1
kind: Pod
metadata: {name: overhead}
spec:
  runtimeClassName: costly
  nodeSelector: {example.com/team: shop}
  tolerations: [{key: example.com/team, operator: Exists}]
  containers:
    - {name: main, image: "localhost/pause:test", resources: {requests: {cpu: 120m}}}
---
# 231m, because a request of the whole pod overrides those of its containers.
apiVersion: v1
kind: Pod
metadata: {name: pod-level}
spec:
  resources: {requests: {cpu: 231m}}
  nodeSelector: {example.com/team: shop}
  tolerations: [{key: example.com/team, operator: Exists}]
  containers:
    - {name: main, image: "localhost/pause:test", resources: {requests: {cpu: 10m}}}

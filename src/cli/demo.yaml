apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
spec:
  template:
    spec:
      nodeClassRef: {group: example.com, kind: SimulatedNodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["17"]}
  weight: 10
  limits: {cpu: 1000}
  disruption:
    consolidateAfter: 3s
    budgets: [{nodes: 50%}]
---
# For pods that you add under --keep.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  template:
    spec:
      nodeClassRef: {group: example.com, kind: SimulatedNodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [g, p]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: logs
spec:
  selector:
    matchLabels: {app: logs}
  template:
    metadata:
      labels: {app: logs}
    spec:
      containers:
        - {name: logs, image: logs, resources: {requests: {cpu: 100m, memory: 128Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 0
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: web, image: web, resources: {requests: {cpu: 500m, memory: 1536Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: encode
spec:
  replicas: 0
  selector:
    matchLabels: {app: encode}
  template:
    metadata:
      labels: {app: encode}
    spec:
      containers:
        - {name: encode, image: encode, resources: {requests: {cpu: "3", memory: 2Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: index
spec:
  replicas: 0
  selector:
    matchLabels: {app: index}
  template:
    metadata:
      labels: {app: index}
    spec:
      containers:
        - {name: index, image: index, resources: {requests: {cpu: 700m, memory: 7Gi}}}

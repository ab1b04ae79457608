apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: shop}
spec:
  template:
    metadata:
      labels: {example.com/team: shop}
    spec:
      nodeClassRef: {group: example.com, kind: Class, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      taints:
        - {key: example.com/team, value: shop, effect: NoSchedule}

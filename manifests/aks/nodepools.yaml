# A NodePool must name a class. A KaitoNodeClass sets nothing and need not exist; an AKSNodeClass can set the image and the disk.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
spec:
  template:
    spec:
      nodeClassRef: {group: kaito.sh, kind: KaitoNodeClass, name: default}
      requirements:
        # Spot is only for pods that tolerate kubernetes.azure.com/scalesetpriority=spot:NoSchedule.
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.azure.com/sku-family, operator: In, values: [D, E]}
        - {key: karpenter.azure.com/sku-version, operator: Gt, values: ["4"]}
        # In a region with availability zones, this keeps the nodes in them:
        # - {key: karpenter.azure.com/placement-scope, operator: In, values: [zonal]}
  disruption:
    # An agent pool takes minutes to come and to go.
    consolidateAfter: 10m
  limits:
    cpu: 200
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  template:
    spec:
      nodeClassRef: {group: kaito.sh, kind: KaitoNodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.azure.com/sku-gpu-manufacturer, operator: In, values: [nvidia]}
      taints:
        - {key: nvidia.com/gpu, effect: NoSchedule}
  disruption:
    consolidateAfter: 10m
  limits:
    nvidia.com/gpu: 16

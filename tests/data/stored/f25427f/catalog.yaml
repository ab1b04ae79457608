items:
- allocatable:
    cpu: '2'
    memory: 4Gi
    pods: '30'
  capacity:
    cpu: '2'
    memory: 4Gi
    pods: '30'
  labels:
    kubernetes.io/arch: amd64
    kubernetes.io/os: linux
  name: small
  offerings:
  - capacityType: on-demand
    price: 0.1
    zone: zone-a
  - capacityType: on-demand
    price: 0.1
    zone: zone-b
- allocatable:
    cpu: '8'
    memory: 16Gi
    pods: '30'
  capacity:
    cpu: '8'
    memory: 16Gi
    pods: '30'
  labels:
    kubernetes.io/arch: amd64
    kubernetes.io/os: linux
  name: large
  offerings:
  - capacityType: on-demand
    price: 0.36
    zone: zone-a
  - capacityType: on-demand
    price: 0.36
    zone: zone-b

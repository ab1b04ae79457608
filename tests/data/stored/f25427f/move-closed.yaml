instances:
  items:
  - capacityType: on-demand
    claim: current-d6tlp
    cluster: test
    id: i-500e000001
    instanceType: large
    launchedAt: '2026-12-31T05:16:19.94749983Z'
    providerID: sim://i-500e000001
    state: running
    token: ea563cb4-1e8e-41c2-b44d-5a8cafbed632
    zone: zone-a
  - capacityType: on-demand
    claim: legacy-zggf8
    cluster: test
    id: i-500e000002
    instanceType: large
    launchedAt: '2026-12-31T05:16:19.99977358Z'
    providerID: sim://i-500e000002
    state: running
    token: 359da84b-a162-4189-a037-27d2deba3fb1
    zone: zone-b
  - capacityType: on-demand
    claim: current-lcrbk
    cluster: test
    id: i-500e000003
    instanceType: small
    launchedAt: '2026-12-31T05:16:29.358276932Z'
    providerID: sim://i-500e000003
    state: running
    token: 47800d44-4a6d-4e85-a4f7-a61aa323ad09
    zone: zone-a
  - capacityType: on-demand
    claim: legacy-272rb
    cluster: test
    id: i-500e000004
    instanceType: small
    launchedAt: '2026-12-31T05:16:29.424148639Z'
    providerID: sim://i-500e000004
    state: running
    token: 51be85b4-5f93-43b3-9c1e-24cd845a3af3
    zone: zone-a
objects:
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata:
    creationTimestamp: '2026-12-31T05:16:16Z'
    generation: 2
    name: current
    resourceVersion: '337'
    uid: 62b8f4dd-efe3-4455-91e5-30e3e3ba066c
  spec:
    disruption:
      budgets:
      - nodes: 10%
      consolidateAfter: 0s
      consolidationPolicy: WhenEmptyOrUnderutilized
    template:
      metadata:
        labels:
          example.com/pool: current
      spec:
        expireAfter: 720h
        nodeClassRef:
          group: example.com
          kind: NodeClass
          name: standard
        requirements:
        - key: node.kubernetes.io/instance-type
          operator: In
          values:
          - small
          - large
  status:
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:17.285279565Z'
      message: ''
      reason: ValidationSucceeded
      status: 'True'
      type: ValidationSucceeded
    - lastTransitionTime: '2026-12-31T05:16:17.285293832Z'
      message: ''
      reason: NodeClassReady
      status: 'True'
      type: NodeClassReady
    - lastTransitionTime: '2026-12-31T05:16:17.285294543Z'
      message: ''
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T05:16:34.285137246Z'
      message: ''
      reason: NodeRegistrationHealthy
      status: 'True'
      type: NodeRegistrationHealthy
    nodes: 2
    resources:
      cpu: '10'
      ephemeral-storage: '0'
      memory: 20300Mi
      nodes: '2'
      pods: '60'
- apiVersion: karpenter.sh/v1alpha5
  kind: Provisioner
  metadata:
    creationTimestamp: '2026-12-31T05:16:16Z'
    generation: 2
    name: legacy
    resourceVersion: '338'
    uid: 6dfaba17-430a-420a-8b8b-8a826049904d
  spec:
    consolidation:
      enabled: true
    labels:
      example.com/pool: legacy
    requirements:
    - key: node.kubernetes.io/instance-type
      operator: In
      values:
      - small
      - large
  status:
    resources:
      cpu: '10'
      memory: 20300Mi
      pods: '60'
- apiVersion: karpenter.sh/v1
  kind: NodeClaim
  metadata:
    annotations:
      tenon.sh/fingerprint: v1-37d3eb84d9b5c8c4
      tenon.sh/instance-id: i-500e000001
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/api-6db9c65cb5
    creationTimestamp: '2026-12-31T05:16:19Z'
    finalizers:
    - karpenter.sh/termination
    generation: 1
    labels:
      example.com/nodeclass: standard
      example.com/pool: current
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/nodepool: current
      kubernetes.io/arch: amd64
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: large
      topology.kubernetes.io/zone: zone-a
    name: current-d6tlp
    ownerReferences:
    - apiVersion: karpenter.sh/v1
      blockOwnerDeletion: true
      kind: NodePool
      name: current
      uid: 62b8f4dd-efe3-4455-91e5-30e3e3ba066c
    resourceVersion: '300'
    uid: ea563cb4-1e8e-41c2-b44d-5a8cafbed632
  spec:
    expireAfter: 720h
    nodeClassRef:
      group: example.com
      kind: NodeClass
      name: standard
    requirements:
    - key: karpenter.sh/capacity-type
      operator: In
      values:
      - on-demand
    - key: node.kubernetes.io/instance-type
      operator: In
      values:
      - large
    - key: topology.kubernetes.io/zone
      operator: In
      values:
      - zone-a
      - zone-b
    resources:
      requests:
        cpu: 500m
        memory: 256Mi
        pods: '1'
  status:
    allocatable:
      cpu: '8'
      memory: 16294Mi
      pods: '30'
    capacity:
      cpu: '8'
      memory: 16294Mi
      pods: '30'
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:19.956419405Z'
      message: ''
      reason: Launched
      status: 'True'
      type: Launched
    - lastTransitionTime: '2026-12-31T05:16:20.695284155Z'
      message: ''
      reason: Registered
      status: 'True'
      type: Registered
    - lastTransitionTime: '2026-12-31T05:16:20.695284155Z'
      message: ''
      reason: Initialized
      status: 'True'
      type: Initialized
    - lastTransitionTime: '2026-12-31T05:16:20.695284155Z'
      message: ''
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T05:16:26.10182323Z'
      message: ''
      reason: Consolidatable
      status: 'True'
      type: Consolidatable
    - lastTransitionTime: '2026-12-31T05:16:29.318480398Z'
      message: ''
      reason: Underutilized
      status: 'True'
      type: DisruptionReason
    nodeName: i-500e000001
    providerID: sim://i-500e000001
- apiVersion: karpenter.sh/v1
  kind: NodeClaim
  metadata:
    annotations:
      tenon.sh/fingerprint: v1-37d3eb84d9b5c8c4
      tenon.sh/instance-id: i-500e000003
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/api-6db9c65cb5
      tenon.sh/reservations: '{"pods":{"v1-f8e5b22ad52101ad":1},"since":"2026-12-31T05:16:29.316637933Z"}'
    creationTimestamp: '2026-12-31T05:16:29Z'
    finalizers:
    - karpenter.sh/termination
    generation: 1
    labels:
      example.com/nodeclass: standard
      example.com/pool: current
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/nodepool: current
      kubernetes.io/arch: amd64
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: small
      topology.kubernetes.io/zone: zone-a
    name: current-lcrbk
    ownerReferences:
    - apiVersion: karpenter.sh/v1
      blockOwnerDeletion: true
      kind: NodePool
      name: current
      uid: 62b8f4dd-efe3-4455-91e5-30e3e3ba066c
    resourceVersion: '328'
    uid: 47800d44-4a6d-4e85-a4f7-a61aa323ad09
  spec:
    expireAfter: 720h
    nodeClassRef:
      group: example.com
      kind: NodeClass
      name: standard
    requirements:
    - key: karpenter.sh/capacity-type
      operator: In
      values:
      - on-demand
    - key: node.kubernetes.io/instance-type
      operator: In
      values:
      - small
    - key: topology.kubernetes.io/zone
      operator: In
      values:
      - zone-a
      - zone-b
    resources:
      requests:
        cpu: 500m
        memory: 256Mi
        pods: '1'
  status:
    allocatable:
      cpu: '2'
      memory: 4006Mi
      pods: '30'
    capacity:
      cpu: '2'
      memory: 4006Mi
      pods: '30'
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:29.371462847Z'
      message: ''
      reason: Launched
      status: 'True'
      type: Launched
    - lastTransitionTime: '2026-12-31T05:16:33.558042928Z'
      message: ''
      reason: Registered
      status: 'True'
      type: Registered
    - lastTransitionTime: '2026-12-31T05:16:33.558042928Z'
      message: ''
      reason: Initialized
      status: 'True'
      type: Initialized
    - lastTransitionTime: '2026-12-31T05:16:33.558042928Z'
      message: ''
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T05:16:33.618336567Z'
      message: ''
      reason: Consolidatable
      status: 'True'
      type: Consolidatable
    nodeName: i-500e000003
    providerID: sim://i-500e000003
- apiVersion: karpenter.sh/v1alpha5
  kind: Machine
  metadata:
    annotations:
      tenon.sh/fingerprint: v1-14d8cf002311486a
      tenon.sh/instance-id: i-500e000004
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/cache-655696bfbf
      tenon.sh/reservations: '{"pods":{"v1-3147fdd02ae0c975":1},"since":"2026-12-31T05:16:29.380679599Z"}'
    creationTimestamp: '2026-12-31T05:16:29Z'
    finalizers:
    - karpenter.sh/termination
    generation: 1
    labels:
      example.com/pool: legacy
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/provisioner-name: legacy
      kubernetes.io/arch: amd64
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: small
      topology.kubernetes.io/zone: zone-a
    name: legacy-272rb
    ownerReferences:
    - apiVersion: karpenter.sh/v1alpha5
      blockOwnerDeletion: true
      kind: Provisioner
      name: legacy
      uid: 6dfaba17-430a-420a-8b8b-8a826049904d
    resourceVersion: '332'
    uid: 51be85b4-5f93-43b3-9c1e-24cd845a3af3
  spec:
    requirements:
    - key: karpenter.sh/capacity-type
      operator: In
      values:
      - on-demand
    - key: node.kubernetes.io/instance-type
      operator: In
      values:
      - small
    - key: topology.kubernetes.io/zone
      operator: In
      values:
      - zone-a
      - zone-b
    resources:
      requests:
        cpu: 500m
        memory: 256Mi
        pods: '1'
  status:
    allocatable:
      cpu: '2'
      memory: 4006Mi
      pods: '30'
    capacity:
      cpu: '2'
      memory: 4006Mi
      pods: '30'
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:29.43252677Z'
      message: ''
      reason: MachineLaunched
      status: 'True'
      type: MachineLaunched
    - lastTransitionTime: '2026-12-31T05:16:33.74239921Z'
      message: ''
      reason: MachineRegistered
      status: 'True'
      type: MachineRegistered
    - lastTransitionTime: '2026-12-31T05:16:33.74239921Z'
      message: ''
      reason: MachineInitialized
      status: 'True'
      type: MachineInitialized
    - lastTransitionTime: '2026-12-31T05:16:33.74239921Z'
      message: ''
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T05:16:33.805692283Z'
      message: ''
      reason: MachineConsolidatable
      severity: Warning
      status: 'True'
      type: MachineConsolidatable
    nodeName: i-500e000004
    providerID: sim://i-500e000004
- apiVersion: karpenter.sh/v1alpha5
  kind: Machine
  metadata:
    annotations:
      tenon.sh/fingerprint: v1-14d8cf002311486a
      tenon.sh/instance-id: i-500e000002
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/cache-655696bfbf
    creationTimestamp: '2026-12-31T05:16:19Z'
    finalizers:
    - karpenter.sh/termination
    generation: 1
    labels:
      example.com/pool: legacy
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/provisioner-name: legacy
      kubernetes.io/arch: amd64
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: large
      topology.kubernetes.io/zone: zone-b
    name: legacy-zggf8
    ownerReferences:
    - apiVersion: karpenter.sh/v1alpha5
      blockOwnerDeletion: true
      kind: Provisioner
      name: legacy
      uid: 6dfaba17-430a-420a-8b8b-8a826049904d
    resourceVersion: '304'
    uid: 359da84b-a162-4189-a037-27d2deba3fb1
  spec:
    requirements:
    - key: karpenter.sh/capacity-type
      operator: In
      values:
      - on-demand
    - key: node.kubernetes.io/instance-type
      operator: In
      values:
      - large
    - key: topology.kubernetes.io/zone
      operator: In
      values:
      - zone-a
      - zone-b
    resources:
      requests:
        cpu: 500m
        memory: 256Mi
        pods: '1'
  status:
    allocatable:
      cpu: '8'
      memory: 16294Mi
      pods: '30'
    capacity:
      cpu: '8'
      memory: 16294Mi
      pods: '30'
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:20.017411814Z'
      message: ''
      reason: MachineLaunched
      status: 'True'
      type: MachineLaunched
    - lastTransitionTime: '2026-12-31T05:16:20.583603909Z'
      message: ''
      reason: MachineRegistered
      status: 'True'
      type: MachineRegistered
    - lastTransitionTime: '2026-12-31T05:16:20.583603909Z'
      message: ''
      reason: MachineInitialized
      status: 'True'
      type: MachineInitialized
    - lastTransitionTime: '2026-12-31T05:16:20.583603909Z'
      message: ''
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T05:16:26.162546164Z'
      message: ''
      reason: MachineConsolidatable
      severity: Warning
      status: 'True'
      type: MachineConsolidatable
    - lastTransitionTime: '2026-12-31T05:16:29.382080436Z'
      message: ''
      reason: Underutilized
      severity: Warning
      status: 'True'
      type: MachineDisruptionReason
    nodeName: i-500e000002
    providerID: sim://i-500e000002
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      tenon.sh/instance-id: i-500e000001
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/api-6db9c65cb5
      tenon.sh/retiring: 'true'
    creationTimestamp: '2026-12-31T05:16:19Z'
    finalizers:
    - karpenter.sh/termination
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/os: linux
      example.com/nodeclass: standard
      example.com/pool: current
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/initialized: 'true'
      karpenter.sh/nodepool: current
      karpenter.sh/registered: 'true'
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: i-500e000001
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: large
      topology.kubernetes.io/zone: zone-a
    name: i-500e000001
    ownerReferences:
    - apiVersion: karpenter.sh/v1
      blockOwnerDeletion: true
      kind: NodeClaim
      name: current-d6tlp
      uid: ea563cb4-1e8e-41c2-b44d-5a8cafbed632
    resourceVersion: '330'
    uid: 7e483004-d4a8-4199-8f1e-4126a88a918d
  spec:
    providerID: sim://i-500e000001
    taints:
    - effect: NoSchedule
      key: karpenter.sh/disrupted
  status:
    allocatable:
      cpu: '8'
      memory: 16294Mi
      pods: '30'
    capacity:
      cpu: '8'
      memory: 16294Mi
      pods: '30'
    conditions:
    - lastHeartbeatTime: '2026-12-31T05:16:19Z'
      lastTransitionTime: '2026-12-31T05:16:19Z'
      reason: KubeletReady
      status: 'True'
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ''
      bootID: ''
      containerRuntimeVersion: ''
      kernelVersion: ''
      kubeProxyVersion: ''
      kubeletVersion: ''
      machineID: ''
      operatingSystem: ''
      osImage: ''
      systemUUID: ''
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      tenon.sh/instance-id: i-500e000002
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/cache-655696bfbf
      tenon.sh/retiring: 'true'
    creationTimestamp: '2026-12-31T05:16:20Z'
    finalizers:
    - karpenter.sh/termination
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/os: linux
      example.com/pool: legacy
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/initialized: 'true'
      karpenter.sh/provisioner-name: legacy
      karpenter.sh/registered: 'true'
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: i-500e000002
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: large
      topology.kubernetes.io/zone: zone-b
    name: i-500e000002
    ownerReferences:
    - apiVersion: karpenter.sh/v1alpha5
      blockOwnerDeletion: true
      kind: Machine
      name: legacy-zggf8
      uid: 359da84b-a162-4189-a037-27d2deba3fb1
    resourceVersion: '335'
    uid: f530d364-0319-413f-9896-b82f20b1ca98
  spec:
    providerID: sim://i-500e000002
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      timeAdded: '2026-12-31T05:16:33Z'
    unschedulable: true
  status:
    allocatable:
      cpu: '8'
      memory: 16294Mi
      pods: '30'
    capacity:
      cpu: '8'
      memory: 16294Mi
      pods: '30'
    conditions:
    - lastHeartbeatTime: '2026-12-31T05:16:20Z'
      lastTransitionTime: '2026-12-31T05:16:20Z'
      reason: KubeletReady
      status: 'True'
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ''
      bootID: ''
      containerRuntimeVersion: ''
      kernelVersion: ''
      kubeProxyVersion: ''
      kubeletVersion: ''
      machineID: ''
      operatingSystem: ''
      osImage: ''
      systemUUID: ''
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      tenon.sh/instance-id: i-500e000003
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/api-6db9c65cb5
    creationTimestamp: '2026-12-31T05:16:33Z'
    finalizers:
    - karpenter.sh/termination
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/os: linux
      example.com/nodeclass: standard
      example.com/pool: current
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/initialized: 'true'
      karpenter.sh/nodepool: current
      karpenter.sh/registered: 'true'
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: i-500e000003
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: small
      topology.kubernetes.io/zone: zone-a
    name: i-500e000003
    ownerReferences:
    - apiVersion: karpenter.sh/v1
      blockOwnerDeletion: true
      kind: NodeClaim
      name: current-lcrbk
      uid: 47800d44-4a6d-4e85-a4f7-a61aa323ad09
    resourceVersion: '326'
    uid: 39969389-3534-42e2-852a-d79e6712d6d7
  spec:
    providerID: sim://i-500e000003
  status:
    allocatable:
      cpu: '2'
      memory: 4006Mi
      pods: '30'
    capacity:
      cpu: '2'
      memory: 4006Mi
      pods: '30'
    conditions:
    - lastHeartbeatTime: '2026-12-31T05:16:33Z'
      lastTransitionTime: '2026-12-31T05:16:33Z'
      reason: KubeletReady
      status: 'True'
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ''
      bootID: ''
      containerRuntimeVersion: ''
      kernelVersion: ''
      kubeProxyVersion: ''
      kubeletVersion: ''
      machineID: ''
      operatingSystem: ''
      osImage: ''
      systemUUID: ''
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      tenon.sh/instance-id: i-500e000004
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/cache-655696bfbf
    creationTimestamp: '2026-12-31T05:16:33Z'
    finalizers:
    - karpenter.sh/termination
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/os: linux
      example.com/pool: legacy
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/initialized: 'true'
      karpenter.sh/provisioner-name: legacy
      karpenter.sh/registered: 'true'
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: i-500e000004
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: small
      topology.kubernetes.io/zone: zone-a
    name: i-500e000004
    ownerReferences:
    - apiVersion: karpenter.sh/v1alpha5
      blockOwnerDeletion: true
      kind: Machine
      name: legacy-272rb
      uid: 51be85b4-5f93-43b3-9c1e-24cd845a3af3
    resourceVersion: '329'
    uid: 941ad554-29ee-48a6-aa83-6d04b209ab49
  spec:
    providerID: sim://i-500e000004
  status:
    allocatable:
      cpu: '2'
      memory: 4006Mi
      pods: '30'
    capacity:
      cpu: '2'
      memory: 4006Mi
      pods: '30'
    conditions:
    - lastHeartbeatTime: '2026-12-31T05:16:33Z'
      lastTransitionTime: '2026-12-31T05:16:33Z'
      reason: KubeletReady
      status: 'True'
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ''
      bootID: ''
      containerRuntimeVersion: ''
      kernelVersion: ''
      kubeProxyVersion: ''
      kubeletVersion: ''
      machineID: ''
      operatingSystem: ''
      osImage: ''
      systemUUID: ''
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: '1'
    creationTimestamp: '2026-12-31T05:16:19Z'
    generation: 1
    name: api
    namespace: default
    resourceVersion: '279'
    uid: fdbad9e1-ce0d-4f5c-b1f2-e327fcc4b74f
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: api
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app: api
      spec:
        containers:
        - image: none
          imagePullPolicy: Always
          name: main
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        nodeSelector:
          example.com/pool: current
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    availableReplicas: 1
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:21Z'
      lastUpdateTime: '2026-12-31T05:16:21Z'
      message: Deployment has minimum availability.
      reason: MinimumReplicasAvailable
      status: 'True'
      type: Available
    - lastTransitionTime: '2026-12-31T05:16:19Z'
      lastUpdateTime: '2026-12-31T05:16:21Z'
      message: ReplicaSet "api-6db9c65cb5" has successfully progressed.
      reason: NewReplicaSetAvailable
      status: 'True'
      type: Progressing
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
    updatedReplicas: 1
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: '1'
    creationTimestamp: '2026-12-31T05:16:19Z'
    generation: 1
    name: cache
    namespace: default
    resourceVersion: '277'
    uid: 4c9bf4f9-98b1-48ab-92e4-96b70ac5ecce
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: cache
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app: cache
      spec:
        containers:
        - image: none
          imagePullPolicy: Always
          name: main
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        nodeSelector:
          example.com/pool: legacy
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    availableReplicas: 1
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:21Z'
      lastUpdateTime: '2026-12-31T05:16:21Z'
      message: Deployment has minimum availability.
      reason: MinimumReplicasAvailable
      status: 'True'
      type: Available
    - lastTransitionTime: '2026-12-31T05:16:19Z'
      lastUpdateTime: '2026-12-31T05:16:21Z'
      message: ReplicaSet "cache-655696bfbf" has successfully progressed.
      reason: NewReplicaSetAvailable
      status: 'True'
      type: Progressing
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
    updatedReplicas: 1
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    annotations:
      deployment.kubernetes.io/desired-replicas: '1'
      deployment.kubernetes.io/max-replicas: '2'
      deployment.kubernetes.io/revision: '1'
    creationTimestamp: '2026-12-31T05:16:19Z'
    generation: 1
    labels:
      app: api
      pod-template-hash: 6db9c65cb5
    name: api-6db9c65cb5
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: api
      uid: fdbad9e1-ce0d-4f5c-b1f2-e327fcc4b74f
    resourceVersion: '278'
    uid: a458feb8-0829-4272-9f5d-d92acf30ec45
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: api
        pod-template-hash: 6db9c65cb5
    template:
      metadata:
        labels:
          app: api
          pod-template-hash: 6db9c65cb5
      spec:
        containers:
        - image: none
          imagePullPolicy: Always
          name: main
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        nodeSelector:
          example.com/pool: current
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    availableReplicas: 1
    fullyLabeledReplicas: 1
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    annotations:
      deployment.kubernetes.io/desired-replicas: '1'
      deployment.kubernetes.io/max-replicas: '2'
      deployment.kubernetes.io/revision: '1'
    creationTimestamp: '2026-12-31T05:16:19Z'
    generation: 1
    labels:
      app: cache
      pod-template-hash: 655696bfbf
    name: cache-655696bfbf
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: cache
      uid: 4c9bf4f9-98b1-48ab-92e4-96b70ac5ecce
    resourceVersion: '276'
    uid: 53ab370e-2967-4884-a2b9-c740065de097
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: cache
        pod-template-hash: 655696bfbf
    template:
      metadata:
        labels:
          app: cache
          pod-template-hash: 655696bfbf
      spec:
        containers:
        - image: none
          imagePullPolicy: Always
          name: main
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        nodeSelector:
          example.com/pool: legacy
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    availableReplicas: 1
    fullyLabeledReplicas: 1
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-31T05:16:19Z'
    generateName: api-6db9c65cb5-
    generation: 1
    labels:
      app: api
      karpenter.sh/nodepool: current
      pod-template-hash: 6db9c65cb5
    name: api-6db9c65cb5-mxvxl
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: api-6db9c65cb5
      uid: a458feb8-0829-4272-9f5d-d92acf30ec45
    resourceVersion: '275'
    uid: 9057fd2e-eee7-4908-81f8-552feeca8691
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        requests:
          cpu: 500m
          memory: 256Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-ph7b6
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: i-500e000001
    nodeSelector:
      example.com/pool: current
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-ph7b6
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:21Z'
      status: 'True'
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:21Z'
      status: 'True'
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:21Z'
      status: 'True'
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:21Z'
      status: 'True'
      type: PodScheduled
    containerStatuses:
    - image: none
      imageID: ''
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      state:
        running:
          startedAt: '2026-12-31T05:16:21Z'
    phase: Running
    qosClass: Burstable
    startTime: '2026-12-31T05:16:21Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-31T05:16:19Z'
    generateName: cache-655696bfbf-
    generation: 1
    labels:
      app: cache
      karpenter.sh/provisioner-name: legacy
      pod-template-hash: 655696bfbf
    name: cache-655696bfbf-p4dmt
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: cache-655696bfbf
      uid: 53ab370e-2967-4884-a2b9-c740065de097
    resourceVersion: '274'
    uid: d85927ca-d74b-4ffd-9951-721e4754ff0c
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        requests:
          cpu: 500m
          memory: 256Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-zc8q7
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: i-500e000002
    nodeSelector:
      example.com/pool: legacy
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-zc8q7
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:21Z'
      status: 'True'
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:21Z'
      status: 'True'
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:21Z'
      status: 'True'
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:21Z'
      status: 'True'
      type: PodScheduled
    containerStatuses:
    - image: none
      imageID: ''
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      state:
        running:
          startedAt: '2026-12-31T05:16:21Z'
    phase: Running
    qosClass: Burstable
    startTime: '2026-12-31T05:16:21Z'
- apiVersion: v1
  data:
    allocatable.json: '{"1349cde127705c16/large":{"cpu":8000,"memory":17085497344,"pods":30},"1349cde127705c16/small":{"cpu":2000,"memory":4200595456,"pods":30},"d7ce7678998b35b5/large":{"cpu":8000,"memory":17085497344,"pods":30},"d7ce7678998b35b5/small":{"cpu":2000,"memory":4200595456,"pods":30}}'
  kind: ConfigMap
  metadata:
    creationTimestamp: '2026-12-31T05:16:20Z'
    name: tenon-learned
    namespace: default
    resourceVersion: '333'
    uid: ba54fe39-2432-4584-b13f-a85b0f32c48c
- apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata:
    annotations:
      tenon.sh/extender-calls: '{"default-scheduler":"2026-12-31T05:16:21.093591624Z"}'
    creationTimestamp: '2026-12-31T05:16:21Z'
    name: tenon-steering
    namespace: default
    resourceVersion: '282'
    uid: 51be8cd6-dd1a-4b1e-b101-1e5e26453575
  spec: {}
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: '2026-12-31T05:16:09Z'
    labels:
      kubernetes.io/metadata.name: default
    name: default
    resourceVersion: '18'
    uid: 437e2045-12c4-455a-af2a-c583d6da6167
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
recordedAt: '2026-12-31T05:16:36.068546073Z'

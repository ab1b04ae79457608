instances:
  items:
  - capacityType: on-demand
    claim: current-2wf5s
    cluster: test
    id: i-40f2000001
    instanceType: small
    launchedAt: '2026-12-31T05:16:20.282432122Z'
    providerID: sim://i-40f2000001
    state: running
    token: b7ba34a8-66bb-4657-ad8e-ee9a5f34b771
    zone: zone-a
  - capacityType: on-demand
    claim: legacy-bg47h
    cluster: test
    id: i-40f2000002
    instanceType: small
    launchedAt: '2026-12-31T05:16:20.318110855Z'
    providerID: sim://i-40f2000002
    state: running
    token: 24bfb3e0-b6e3-454c-b698-5d47d7f884ac
    zone: zone-b
  - capacityType: on-demand
    claim: current-gn2rl
    cluster: test
    id: i-40f2000003
    instanceType: small
    launchedAt: '2026-12-31T05:16:25.868478047Z'
    providerID: sim://i-40f2000003
    state: running
    token: bee43cc8-8efb-4ec4-84e8-0235ad696729
    zone: zone-a
  - capacityType: on-demand
    claim: legacy-b4rgs
    cluster: test
    id: i-40f2000004
    instanceType: small
    launchedAt: '2026-12-31T05:16:25.96133182Z'
    providerID: sim://i-40f2000004
    state: running
    token: a3d40ba1-219d-4561-b2a5-ab5149e2359c
    zone: zone-b
objects:
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata:
    creationTimestamp: '2026-12-31T05:16:16Z'
    generation: 1
    name: current
    resourceVersion: '344'
    uid: 8fe291b1-e7a2-4ef9-9200-5c510d160a82
  spec:
    disruption:
      budgets:
      - nodes: 10%
      consolidateAfter: 0s
      consolidationPolicy: WhenEmptyOrUnderutilized
    limits:
      cpu: '100'
    template:
      metadata:
        annotations:
          example.com/team: shop
        labels:
          example.com/pool: current
      spec:
        expireAfter: 240h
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
        startupTaints:
        - effect: NoSchedule
          key: node.kubernetes.io/not-ready
        taints:
        - effect: NoSchedule
          key: example.com/dedicated
          value: shop
        terminationGracePeriod: 1h
    weight: 10
  status:
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:17.482565372Z'
      message: ''
      reason: ValidationSucceeded
      status: 'True'
      type: ValidationSucceeded
    - lastTransitionTime: '2026-12-31T05:16:17.482578567Z'
      message: ''
      reason: NodeClassReady
      status: 'True'
      type: NodeClassReady
    - lastTransitionTime: '2026-12-31T05:16:17.482579278Z'
      message: ''
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T05:16:21.483723222Z'
      message: ''
      reason: NodeRegistrationHealthy
      status: 'True'
      type: NodeRegistrationHealthy
    nodes: 2
    resources:
      cpu: '4'
      ephemeral-storage: '0'
      memory: 8102Mi
      nodes: '2'
      pods: '60'
- apiVersion: karpenter.sh/v1alpha5
  kind: Provisioner
  metadata:
    creationTimestamp: '2026-12-31T05:16:16Z'
    generation: 1
    name: legacy
    resourceVersion: '345'
    uid: 1046573c-cc58-49a5-b856-255890cd1ec3
  spec:
    annotations:
      example.com/team: shop
    kubeletConfiguration:
      maxPods: 20
    labels:
      example.com/pool: legacy
    limits:
      resources:
        cpu: '100'
    provider:
      disk:
        sizeGiB: 40
      image: stable
    requirements:
    - key: node.kubernetes.io/instance-type
      operator: In
      values:
      - small
      - large
    startupTaints:
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
    taints:
    - effect: NoSchedule
      key: example.com/dedicated
      value: shop
    ttlSecondsAfterEmpty: 30
    ttlSecondsUntilExpired: 864000
  status:
    resources:
      cpu: '4'
      memory: 8102Mi
      pods: '40'
- apiVersion: karpenter.sh/v1
  kind: NodeClaim
  metadata:
    annotations:
      example.com/team: shop
      tenon.sh/fingerprint: v1-f7fef92690b22429
      tenon.sh/instance-id: i-40f2000001
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/api-b5cfc6587
    creationTimestamp: '2026-12-31T05:16:20Z'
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
    name: current-2wf5s
    ownerReferences:
    - apiVersion: karpenter.sh/v1
      blockOwnerDeletion: true
      kind: NodePool
      name: current
      uid: 8fe291b1-e7a2-4ef9-9200-5c510d160a82
    resourceVersion: '299'
    uid: b7ba34a8-66bb-4657-ad8e-ee9a5f34b771
  spec:
    expireAfter: 240h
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
        cpu: 1900m
        memory: 512Mi
        pods: '2'
    startupTaints:
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
    taints:
    - effect: NoSchedule
      key: example.com/dedicated
      value: shop
    terminationGracePeriod: 1h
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
    - lastTransitionTime: '2026-12-31T05:16:20.291391813Z'
      message: ''
      reason: Launched
      status: 'True'
      type: Launched
    - lastTransitionTime: '2026-12-31T05:16:21.052795646Z'
      message: ''
      reason: Registered
      status: 'True'
      type: Registered
    - lastTransitionTime: '2026-12-31T05:16:21.052795646Z'
      message: ''
      reason: Initialized
      status: 'True'
      type: Initialized
    - lastTransitionTime: '2026-12-31T05:16:21.052795646Z'
      message: ''
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T05:16:21.234369571Z'
      message: ''
      reason: Consolidatable
      status: 'True'
      type: Consolidatable
    nodeName: i-40f2000001
    providerID: sim://i-40f2000001
- apiVersion: karpenter.sh/v1
  kind: NodeClaim
  metadata:
    annotations:
      example.com/team: shop
      tenon.sh/fingerprint: v1-f7fef92690b22429
      tenon.sh/instance-id: i-40f2000003
      tenon.sh/purpose: 2 pod(s) of ReplicaSet default/web-6f57f9d86
      tenon.sh/reservations: '{"pods":{"v1-89e770e453182a96":2},"since":"2026-12-31T05:16:25.841412646Z"}'
    creationTimestamp: '2026-12-31T05:16:25Z'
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
    name: current-gn2rl
    ownerReferences:
    - apiVersion: karpenter.sh/v1
      blockOwnerDeletion: true
      kind: NodePool
      name: current
      uid: 8fe291b1-e7a2-4ef9-9200-5c510d160a82
    resourceVersion: '342'
    uid: bee43cc8-8efb-4ec4-84e8-0235ad696729
  spec:
    expireAfter: 240h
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
    resources:
      requests:
        cpu: 1100m
        memory: 768Mi
        pods: '3'
    startupTaints:
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
    taints:
    - effect: NoSchedule
      key: example.com/dedicated
      value: shop
    terminationGracePeriod: 1h
  status:
    allocatable:
      cpu: '2'
      memory: 4006Mi
      pods: '30'
    capacity:
      cpu: '2'
      memory: 4Gi
      pods: '30'
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:25.911607761Z'
      message: ''
      reason: Launched
      status: 'True'
      type: Launched
    - lastTransitionTime: '2026-12-31T05:16:25.911612991Z'
      message: the node has not registered yet
      reason: NodeNotFound
      status: Unknown
      type: Registered
    - lastTransitionTime: '2026-12-31T05:16:25.911616317Z'
      message: the node has not registered yet
      reason: NodeNotFound
      status: Unknown
      type: Initialized
    - lastTransitionTime: '2026-12-31T05:16:25Z'
      message: the node has not registered yet
      reason: NodeNotFound
      status: Unknown
      type: Ready
    providerID: sim://i-40f2000003
- apiVersion: karpenter.sh/v1alpha5
  kind: Machine
  metadata:
    annotations:
      compatibility.karpenter.sh/provider: '{"disk":{"sizeGiB":40},"image":"stable"}'
      example.com/team: shop
      tenon.sh/fingerprint: v1-2b21fb6d3367a78f
      tenon.sh/instance-id: i-40f2000004
      tenon.sh/purpose: 1 pod(s) of StatefulSet default/db, 1 pod(s) without a controller in default
      tenon.sh/reservations: '{"pods":{"v1-1ef54fdd14f604e1":1,"v1-ffefc0907e58ccf1":1},"since":"2026-12-31T05:16:25.841412646Z"}'
    creationTimestamp: '2026-12-31T05:16:25Z'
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
      topology.kubernetes.io/zone: zone-b
    name: legacy-b4rgs
    ownerReferences:
    - apiVersion: karpenter.sh/v1alpha5
      blockOwnerDeletion: true
      kind: Provisioner
      name: legacy
      uid: 1046573c-cc58-49a5-b856-255890cd1ec3
    resourceVersion: '343'
    uid: a3d40ba1-219d-4561-b2a5-ab5149e2359c
  spec:
    kubelet:
      maxPods: 20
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
      - zone-b
    resources:
      requests:
        cpu: 1200m
        memory: 768Mi
        pods: '3'
    startupTaints:
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
    taints:
    - effect: NoSchedule
      key: example.com/dedicated
      value: shop
  status:
    allocatable:
      cpu: '2'
      memory: 4006Mi
      pods: '20'
    capacity:
      cpu: '2'
      memory: 4Gi
      pods: '20'
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:25.965819796Z'
      message: ''
      reason: MachineLaunched
      status: 'True'
      type: MachineLaunched
    - lastTransitionTime: '2026-12-31T05:16:25.965823102Z'
      message: the node has not registered yet
      reason: NodeNotFound
      status: 'False'
      type: MachineRegistered
    - lastTransitionTime: '2026-12-31T05:16:25.965824795Z'
      message: the node has not registered yet
      reason: NodeNotFound
      status: 'False'
      type: MachineInitialized
    - lastTransitionTime: '2026-12-31T05:16:25Z'
      message: the node has not registered yet
      reason: NodeNotFound
      status: 'False'
      type: Ready
    providerID: sim://i-40f2000004
- apiVersion: karpenter.sh/v1alpha5
  kind: Machine
  metadata:
    annotations:
      compatibility.karpenter.sh/provider: '{"disk":{"sizeGiB":40},"image":"stable"}'
      example.com/team: shop
      tenon.sh/fingerprint: v1-2b21fb6d3367a78f
      tenon.sh/instance-id: i-40f2000002
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/cache-64b4557d6c
    creationTimestamp: '2026-12-31T05:16:20Z'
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
      topology.kubernetes.io/zone: zone-b
    name: legacy-bg47h
    ownerReferences:
    - apiVersion: karpenter.sh/v1alpha5
      blockOwnerDeletion: true
      kind: Provisioner
      name: legacy
      uid: 1046573c-cc58-49a5-b856-255890cd1ec3
    resourceVersion: '300'
    uid: 24bfb3e0-b6e3-454c-b698-5d47d7f884ac
  spec:
    kubelet:
      maxPods: 20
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
        cpu: 1900m
        memory: 512Mi
        pods: '2'
    startupTaints:
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
    taints:
    - effect: NoSchedule
      key: example.com/dedicated
      value: shop
  status:
    allocatable:
      cpu: '2'
      memory: 4006Mi
      pods: '20'
    capacity:
      cpu: '2'
      memory: 4006Mi
      pods: '20'
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:20.367942135Z'
      message: ''
      reason: MachineLaunched
      status: 'True'
      type: MachineLaunched
    - lastTransitionTime: '2026-12-31T05:16:21.339060791Z'
      message: ''
      reason: MachineRegistered
      status: 'True'
      type: MachineRegistered
    - lastTransitionTime: '2026-12-31T05:16:21.339060791Z'
      message: ''
      reason: MachineInitialized
      status: 'True'
      type: MachineInitialized
    - lastTransitionTime: '2026-12-31T05:16:21.339060791Z'
      message: ''
      reason: Ready
      status: 'True'
      type: Ready
    nodeName: i-40f2000002
    providerID: sim://i-40f2000002
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      example.com/team: shop
      tenon.sh/instance-id: i-40f2000001
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/api-b5cfc6587
    creationTimestamp: '2026-12-31T05:16:20Z'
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
      kubernetes.io/hostname: i-40f2000001
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: small
      topology.kubernetes.io/zone: zone-a
    name: i-40f2000001
    ownerReferences:
    - apiVersion: karpenter.sh/v1
      blockOwnerDeletion: true
      kind: NodeClaim
      name: current-2wf5s
      uid: b7ba34a8-66bb-4657-ad8e-ee9a5f34b771
    resourceVersion: '282'
    uid: f5a92e4a-68f6-4d76-9a4e-5d4a70d1fbcc
  spec:
    providerID: sim://i-40f2000001
    taints:
    - effect: NoSchedule
      key: example.com/dedicated
      value: shop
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
      example.com/team: shop
      tenon.sh/instance-id: i-40f2000002
      tenon.sh/purpose: 1 pod(s) of ReplicaSet default/cache-64b4557d6c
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
      kubernetes.io/hostname: i-40f2000002
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: small
      topology.kubernetes.io/zone: zone-b
    name: i-40f2000002
    ownerReferences:
    - apiVersion: karpenter.sh/v1alpha5
      blockOwnerDeletion: true
      kind: Machine
      name: legacy-bg47h
      uid: 24bfb3e0-b6e3-454c-b698-5d47d7f884ac
    resourceVersion: '295'
    uid: 3fc8a939-00a3-4adb-8b49-b0147ccde627
  spec:
    providerID: sim://i-40f2000002
    taints:
    - effect: NoSchedule
      key: example.com/dedicated
      value: shop
  status:
    allocatable:
      cpu: '2'
      memory: 4006Mi
      pods: '20'
    capacity:
      cpu: '2'
      memory: 4006Mi
      pods: '20'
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
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    annotations:
      deprecated.daemonset.template.generation: '1'
    creationTimestamp: '2026-12-31T05:16:19Z'
    generation: 1
    name: agent
    namespace: default
    resourceVersion: '278'
    uid: 0c46316b-ecf0-4e46-ac1e-301d58095b96
  spec:
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: agent
    template:
      metadata:
        labels:
          app: agent
      spec:
        containers:
        - image: none
          imagePullPolicy: Always
          name: main
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
        tolerations:
        - operator: Exists
    updateStrategy:
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
      type: RollingUpdate
  status:
    currentNumberScheduled: 2
    desiredNumberScheduled: 2
    numberAvailable: 2
    numberMisscheduled: 0
    numberReady: 2
    observedGeneration: 1
    updatedNumberScheduled: 2
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: '1'
    creationTimestamp: '2026-12-31T05:16:19Z'
    generation: 1
    name: api
    namespace: default
    resourceVersion: '294'
    uid: 6ddc563d-06cb-4943-acd4-e1e29c0eaae1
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
              cpu: 1800m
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
        tolerations:
        - effect: NoSchedule
          key: example.com/dedicated
          operator: Equal
          value: shop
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
      message: ReplicaSet "api-b5cfc6587" has successfully progressed.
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
    resourceVersion: '293'
    uid: e98d214d-11c1-435f-8479-bfb3d70818cb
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
              cpu: 1800m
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
        tolerations:
        - effect: NoSchedule
          key: example.com/dedicated
          operator: Equal
          value: shop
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
      message: ReplicaSet "cache-64b4557d6c" has successfully progressed.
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
    creationTimestamp: '2026-12-31T05:16:25Z'
    generation: 1
    name: web
    namespace: default
    resourceVersion: '334'
    uid: f4bda319-bb5d-41c5-acee-cde22e65ab94
  spec:
    progressDeadlineSeconds: 600
    replicas: 2
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: web
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        annotations:
          tenon.sh/min-on-demand: 50%
        labels:
          app: web
      spec:
        affinity:
          nodeAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - preference:
                matchExpressions:
                - key: topology.kubernetes.io/zone
                  operator: In
                  values:
                  - zone-a
              weight: 10
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
              - matchExpressions:
                - key: topology.kubernetes.io/zone
                  operator: In
                  values:
                  - zone-a
                  - zone-b
                - key: example.com/gpu
                  operator: DoesNotExist
                - key: kubernetes.io/arch
                  operator: NotIn
                  values:
                  - arm64
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - podAffinityTerm:
                labelSelector:
                  matchLabels:
                    app: cache
                topologyKey: kubernetes.io/hostname
              weight: 5
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  app: db
              namespaceSelector: {}
              topologyKey: kubernetes.io/hostname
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
        tolerations:
        - effect: NoSchedule
          key: example.com/dedicated
          operator: Equal
          value: shop
        topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app: web
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 2
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
  status:
    conditions:
    - lastTransitionTime: '2026-12-31T05:16:25Z'
      lastUpdateTime: '2026-12-31T05:16:25Z'
      message: Deployment does not have minimum availability.
      reason: MinimumReplicasUnavailable
      status: 'False'
      type: Available
    - lastTransitionTime: '2026-12-31T05:16:25Z'
      lastUpdateTime: '2026-12-31T05:16:25Z'
      message: ReplicaSet "web-6f57f9d86" is progressing.
      reason: ReplicaSetUpdated
      status: 'True'
      type: Progressing
    observedGeneration: 1
    replicas: 2
    unavailableReplicas: 2
    updatedReplicas: 2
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
      pod-template-hash: b5cfc6587
    name: api-b5cfc6587
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: api
      uid: 6ddc563d-06cb-4943-acd4-e1e29c0eaae1
    resourceVersion: '291'
    uid: 763a8492-5b09-42eb-8129-48d1fa6982a5
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: api
        pod-template-hash: b5cfc6587
    template:
      metadata:
        labels:
          app: api
          pod-template-hash: b5cfc6587
      spec:
        containers:
        - image: none
          imagePullPolicy: Always
          name: main
          resources:
            requests:
              cpu: 1800m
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
        tolerations:
        - effect: NoSchedule
          key: example.com/dedicated
          operator: Equal
          value: shop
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
      pod-template-hash: 64b4557d6c
    name: cache-64b4557d6c
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: cache
      uid: e98d214d-11c1-435f-8479-bfb3d70818cb
    resourceVersion: '292'
    uid: 0d155989-3bf6-429c-9e3d-cc8d5443b8e6
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: cache
        pod-template-hash: 64b4557d6c
    template:
      metadata:
        labels:
          app: cache
          pod-template-hash: 64b4557d6c
      spec:
        containers:
        - image: none
          imagePullPolicy: Always
          name: main
          resources:
            requests:
              cpu: 1800m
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
        tolerations:
        - effect: NoSchedule
          key: example.com/dedicated
          operator: Equal
          value: shop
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
      deployment.kubernetes.io/desired-replicas: '2'
      deployment.kubernetes.io/max-replicas: '3'
      deployment.kubernetes.io/revision: '1'
    creationTimestamp: '2026-12-31T05:16:25Z'
    generation: 1
    labels:
      app: web
      pod-template-hash: 6f57f9d86
    name: web-6f57f9d86
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: web
      uid: f4bda319-bb5d-41c5-acee-cde22e65ab94
    resourceVersion: '333'
    uid: f80ac8e6-08b5-4475-8225-0692225ac521
  spec:
    replicas: 2
    selector:
      matchLabels:
        app: web
        pod-template-hash: 6f57f9d86
    template:
      metadata:
        annotations:
          tenon.sh/min-on-demand: 50%
        labels:
          app: web
          pod-template-hash: 6f57f9d86
      spec:
        affinity:
          nodeAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - preference:
                matchExpressions:
                - key: topology.kubernetes.io/zone
                  operator: In
                  values:
                  - zone-a
              weight: 10
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
              - matchExpressions:
                - key: topology.kubernetes.io/zone
                  operator: In
                  values:
                  - zone-a
                  - zone-b
                - key: example.com/gpu
                  operator: DoesNotExist
                - key: kubernetes.io/arch
                  operator: NotIn
                  values:
                  - arm64
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - podAffinityTerm:
                labelSelector:
                  matchLabels:
                    app: cache
                topologyKey: kubernetes.io/hostname
              weight: 5
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  app: db
              namespaceSelector: {}
              topologyKey: kubernetes.io/hostname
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
        tolerations:
        - effect: NoSchedule
          key: example.com/dedicated
          operator: Equal
          value: shop
        topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app: web
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 2
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
  status:
    fullyLabeledReplicas: 2
    observedGeneration: 1
    replicas: 2
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    creationTimestamp: '2026-12-31T05:16:25Z'
    generation: 1
    name: db
    namespace: default
    resourceVersion: '327'
    uid: 7f2219b9-b705-4608-a88f-b4b0fb0a091a
  spec:
    persistentVolumeClaimRetentionPolicy:
      whenDeleted: Retain
      whenScaled: Retain
    podManagementPolicy: OrderedReady
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: db
    serviceName: db
    template:
      metadata:
        labels:
          app: db
      spec:
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  app: cache
              topologyKey: topology.kubernetes.io/zone
        containers:
        - image: none
          imagePullPolicy: Always
          name: main
          ports:
          - containerPort: 5432
            hostPort: 5432
            protocol: TCP
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        initContainers:
        - image: none
          imagePullPolicy: Always
          name: proxy
          resources:
            requests:
              cpu: 100m
          restartPolicy: Always
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        nodeSelector:
          example.com/pool: legacy
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
        tolerations:
        - effect: NoSchedule
          key: example.com/dedicated
          operator: Equal
          value: shop
    updateStrategy:
      rollingUpdate:
        partition: 0
      type: RollingUpdate
  status:
    availableReplicas: 0
    collisionCount: 0
    currentReplicas: 1
    currentRevision: db-857b87b9f
    observedGeneration: 1
    replicas: 1
    updateRevision: db-857b87b9f
    updatedReplicas: 1
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-31T05:16:20Z'
    generateName: agent-
    generation: 1
    labels:
      app: agent
      controller-revision-hash: 5666b7f5d5
      pod-template-generation: '1'
    name: agent-j2g7v
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: DaemonSet
      name: agent
      uid: 0c46316b-ecf0-4e46-ac1e-301d58095b96
    resourceVersion: '269'
    uid: 2dbb73c8-8a5b-4038-8fef-740ef1eab7d3
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - i-40f2000001
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        requests:
          cpu: 100m
          memory: 256Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-9wrj2
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: i-40f2000001
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/disk-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/memory-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/pid-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      operator: Exists
    volumes:
    - name: kube-api-access-9wrj2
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
      lastTransitionTime: '2026-12-31T05:16:20Z'
      status: 'True'
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:20Z'
      status: 'True'
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:20Z'
      status: 'True'
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:20Z'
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
          startedAt: '2026-12-31T05:16:20Z'
    phase: Running
    qosClass: Burstable
    startTime: '2026-12-31T05:16:20Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-31T05:16:20Z'
    generateName: agent-
    generation: 1
    labels:
      app: agent
      controller-revision-hash: 5666b7f5d5
      pod-template-generation: '1'
    name: agent-t6rh5
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: DaemonSet
      name: agent
      uid: 0c46316b-ecf0-4e46-ac1e-301d58095b96
    resourceVersion: '275'
    uid: eaadfa77-0b8b-4ed7-8671-67ee26389902
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - i-40f2000002
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        requests:
          cpu: 100m
          memory: 256Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-d5gmh
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: i-40f2000002
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/disk-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/memory-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/pid-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      operator: Exists
    volumes:
    - name: kube-api-access-d5gmh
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
      lastTransitionTime: '2026-12-31T05:16:20Z'
      status: 'True'
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:20Z'
      status: 'True'
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:20Z'
      status: 'True'
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: '2026-12-31T05:16:20Z'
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
          startedAt: '2026-12-31T05:16:20Z'
    phase: Running
    qosClass: Burstable
    startTime: '2026-12-31T05:16:20Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-31T05:16:19Z'
    generateName: api-b5cfc6587-
    generation: 1
    labels:
      app: api
      karpenter.sh/nodepool: current
      pod-template-hash: b5cfc6587
    name: api-b5cfc6587-tr7pg
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: api-b5cfc6587
      uid: 763a8492-5b09-42eb-8129-48d1fa6982a5
    resourceVersion: '286'
    uid: 1b362416-6b32-47c5-b9c6-f898de4a13c5
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        requests:
          cpu: 1800m
          memory: 256Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-kpv4p
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: i-40f2000001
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
    - effect: NoSchedule
      key: example.com/dedicated
      operator: Equal
      value: shop
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-kpv4p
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
    generateName: cache-64b4557d6c-
    generation: 1
    labels:
      app: cache
      karpenter.sh/provisioner-name: legacy
      pod-template-hash: 64b4557d6c
    name: cache-64b4557d6c-wnx69
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: cache-64b4557d6c
      uid: 0d155989-3bf6-429c-9e3d-cc8d5443b8e6
    resourceVersion: '288'
    uid: 4d3758f7-bcaf-4340-819b-fc869abbae7b
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        requests:
          cpu: 1800m
          memory: 256Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-hgv6z
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: i-40f2000002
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
    - effect: NoSchedule
      key: example.com/dedicated
      operator: Equal
      value: shop
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-hgv6z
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
    creationTimestamp: '2026-12-31T05:16:25Z'
    generateName: db-
    generation: 1
    labels:
      app: db
      apps.kubernetes.io/pod-index: '0'
      controller-revision-hash: db-857b87b9f
      karpenter.sh/provisioner-name: legacy
      statefulset.kubernetes.io/pod-name: db-0
    name: db-0
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: StatefulSet
      name: db
      uid: 7f2219b9-b705-4608-a88f-b4b0fb0a091a
    resourceVersion: '328'
    uid: cdc75861-8440-4ad9-8dae-9d8b8dd7c788
  spec:
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector:
            matchLabels:
              app: cache
          topologyKey: topology.kubernetes.io/zone
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      ports:
      - containerPort: 5432
        hostPort: 5432
        protocol: TCP
      resources:
        requests:
          cpu: 500m
          memory: 256Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-5kcnm
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: db-0
    initContainers:
    - image: none
      imagePullPolicy: Always
      name: proxy
      resources:
        requests:
          cpu: 100m
      restartPolicy: Always
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-5kcnm
        readOnly: true
    nodeSelector:
      example.com/pool: legacy
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    subdomain: db
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoSchedule
      key: example.com/dedicated
      operator: Equal
      value: shop
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-5kcnm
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
      lastTransitionTime: '2026-12-31T05:16:25Z'
      message: '0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn''t match Pod''s node affinity/selector. no new claims to deallocate, preemption: 0/2 nodes are available: 1 No preemption victims found for incoming pod, 1 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: 'False'
      type: PodScheduled
    phase: Pending
    qosClass: Burstable
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-31T05:16:25Z'
    generation: 1
    labels:
      app: report
      karpenter.sh/provisioner-name: legacy
    name: report
    namespace: default
    resourceVersion: '323'
    uid: 847ac364-fb8a-414d-9da9-370a82aeed5d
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
        name: kube-api-access-wpxsr
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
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
    - effect: NoSchedule
      key: example.com/dedicated
      operator: Equal
      value: shop
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-wpxsr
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
      lastTransitionTime: '2026-12-31T05:16:25Z'
      message: '0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn''t match Pod''s node affinity/selector. no new claims to deallocate, preemption: 0/2 nodes are available: 1 No preemption victims found for incoming pod, 1 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: 'False'
      type: PodScheduled
    phase: Pending
    qosClass: Burstable
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      tenon.sh/min-on-demand: 50%
    creationTimestamp: '2026-12-31T05:16:25Z'
    generateName: web-6f57f9d86-
    generation: 1
    labels:
      app: web
      karpenter.sh/nodepool: current
      pod-template-hash: 6f57f9d86
    name: web-6f57f9d86-8jd52
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-6f57f9d86
      uid: f80ac8e6-08b5-4475-8225-0692225ac521
    resourceVersion: '319'
    uid: e4b55a35-1cab-45c8-832d-da08cbc2bbc5
  spec:
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - preference:
            matchExpressions:
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - zone-a
          weight: 10
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - zone-a
              - zone-b
            - key: example.com/gpu
              operator: DoesNotExist
            - key: kubernetes.io/arch
              operator: NotIn
              values:
              - arm64
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - podAffinityTerm:
            labelSelector:
              matchLabels:
                app: cache
            topologyKey: kubernetes.io/hostname
          weight: 5
        requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector:
            matchLabels:
              app: db
          namespaceSelector: {}
          topologyKey: kubernetes.io/hostname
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
        name: kube-api-access-z4mdz
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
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
    - effect: NoSchedule
      key: example.com/dedicated
      operator: Equal
      value: shop
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    topologySpreadConstraints:
    - labelSelector:
        matchExpressions:
        - key: pod-template-hash
          operator: In
          values:
          - 6f57f9d86
        matchLabels:
          app: web
      matchLabelKeys:
      - pod-template-hash
      maxSkew: 2
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
    volumes:
    - name: kube-api-access-z4mdz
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
      lastTransitionTime: '2026-12-31T05:16:25Z'
      message: '0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn''t match Pod''s node affinity/selector. no new claims to deallocate, preemption: 0/2 nodes are available: 1 No preemption victims found for incoming pod, 1 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: 'False'
      type: PodScheduled
    phase: Pending
    qosClass: Burstable
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      tenon.sh/min-on-demand: 50%
    creationTimestamp: '2026-12-31T05:16:25Z'
    generateName: web-6f57f9d86-
    generation: 1
    labels:
      app: web
      karpenter.sh/nodepool: current
      pod-template-hash: 6f57f9d86
    name: web-6f57f9d86-lbvhg
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-6f57f9d86
      uid: f80ac8e6-08b5-4475-8225-0692225ac521
    resourceVersion: '330'
    uid: e6ce3c1a-ddbb-48fa-af98-b6e5a4fac80b
  spec:
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - preference:
            matchExpressions:
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - zone-a
          weight: 10
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - zone-a
              - zone-b
            - key: example.com/gpu
              operator: DoesNotExist
            - key: kubernetes.io/arch
              operator: NotIn
              values:
              - arm64
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - podAffinityTerm:
            labelSelector:
              matchLabels:
                app: cache
            topologyKey: kubernetes.io/hostname
          weight: 5
        requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector:
            matchLabels:
              app: db
          namespaceSelector: {}
          topologyKey: kubernetes.io/hostname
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
        name: kube-api-access-j4dct
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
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
    - effect: NoSchedule
      key: example.com/dedicated
      operator: Equal
      value: shop
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    topologySpreadConstraints:
    - labelSelector:
        matchExpressions:
        - key: pod-template-hash
          operator: In
          values:
          - 6f57f9d86
        matchLabels:
          app: web
      matchLabelKeys:
      - pod-template-hash
      maxSkew: 2
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
    volumes:
    - name: kube-api-access-j4dct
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
      lastTransitionTime: '2026-12-31T05:16:25Z'
      message: '0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn''t match Pod''s node affinity/selector. no new claims to deallocate, preemption: 0/2 nodes are available: 1 No preemption victims found for incoming pod, 1 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: 'False'
      type: PodScheduled
    phase: Pending
    qosClass: Burstable
- apiVersion: v1
  data:
    allocatable.json: '{"cce6d6b0e2bfaf51/small":{"cpu":2000,"memory":4200595456,"pods":20},"d7ce7678998b35b5/small":{"cpu":2000,"memory":4200595456,"pods":30}}'
  kind: ConfigMap
  metadata:
    creationTimestamp: '2026-12-31T05:16:21Z'
    name: tenon-learned
    namespace: default
    resourceVersion: '285'
    uid: dcc187c0-e7c7-48df-84f8-682447af503f
- apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata:
    annotations:
      tenon.sh/extender-calls: '{"default-scheduler":"2026-12-31T05:16:20.526800776Z"}'
    creationTimestamp: '2026-12-31T05:16:20Z'
    name: tenon-steering
    namespace: default
    resourceVersion: '277'
    uid: aef28b8c-7029-49d6-b8bd-e1b917ceda98
  spec: {}
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: '2026-12-31T05:16:10Z'
    labels:
      kubernetes.io/metadata.name: default
    name: default
    resourceVersion: '26'
    uid: f30cb76a-4044-44ed-9b32-128f515cc5a8
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
recordedAt: '2026-12-31T05:16:33.120933049Z'

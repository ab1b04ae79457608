apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioners.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: Provisioner
    plural: provisioners
    singular: provisioner
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.providerRef.name
      name: Template
      type: string
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    name: v1alpha5
    schema:
      openAPIV3Schema:
        description: A pool of nodes that are launched for pending pods.
        properties:
          spec:
            description: The nodes that may be launched, and when they are removed.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: Put on every node.
                type: object
              consolidation:
                description: Removing or replacing nodes when their pods can run for less.
                properties:
                  enabled:
                    description: If true, excludes `ttlSecondsAfterEmpty`.
                    type: boolean
                type: object
              kubeletConfiguration:
                description: Settings for the node's kubelet.
                properties:
                  clusterDNS:
                    description: Addresses of the cluster's DNS servers.
                    items:
                      type: string
                    type: array
                  containerRuntime:
                    type: string
                  cpuCFSQuota:
                    description: Whether CPU limits are enforced.
                    type: boolean
                  evictionHard:
                    additionalProperties:
                      type: string
                    description: By signal, the quantity or percentage below which pods are evicted at once.
                    type: object
                  evictionMaxPodGracePeriod:
                    description: The most seconds that a pod gets to stop in a soft eviction.
                    format: int32
                    type: integer
                  evictionSoft:
                    additionalProperties:
                      type: string
                    description: >-
                      By signal, the quantity or percentage below which pods are evicted after a
                      grace period.
                    type: object
                  evictionSoftGracePeriod:
                    additionalProperties:
                      type: string
                    description: That grace period, for each signal of `evictionSoft`.
                    type: object
                  imageGCHighThresholdPercent:
                    description: The disk usage at which unused images are deleted.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  imageGCLowThresholdPercent:
                    description: The disk usage down to which unused images are deleted.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  kubeReserved:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: Held back for Kubernetes itself.
                    type: object
                  maxPods:
                    description: The most pods on a node.
                    format: int32
                    minimum: 0.0
                    type: integer
                  podsPerCore:
                    description: The most pods for each CPU. With `maxPods`, the lower count applies.
                    format: int32
                    minimum: 0.0
                    type: integer
                  systemReserved:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: Held back for the operating system.
                    type: object
                type: object
              labels:
                additionalProperties:
                  type: string
                description: Put on every node. Pods may select them.
                type: object
              limits:
                description: Stops launches. Lowering a limit removes no node.
                properties:
                  resources:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: Caps on the summed capacity of the pool's nodes.
                    type: object
                type: object
              provider:
                description: The provider's configuration, inline. Excludes `providerRef`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              providerRef:
                description: The provider's configuration object. Excludes `provider`.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - name
                type: object
              requirements:
                description: The values that a node's labels may take.
                items:
                  description: A constraint on one node label. All constraints on the same label must hold.
                  properties:
                    key:
                      description: The label.
                      maxLength: 316
                      type: string
                    operator:
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      type: string
                    values:
                      description: At least one for In; exactly one whole number for a comparison.
                      items:
                        maxLength: 63
                        type: string
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                type: array
              startupTaints:
                description: Put on every node for something else to lift. Pods need not tolerate them.
                items:
                  description: Keeps pods that do not tolerate it off a node.
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      type: string
                    timeAdded:
                      description: When a `NoExecute` taint was added.
                      format: date-time
                      type: string
                    value:
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
              taints:
                description: Put on every node. Only pods that tolerate them get a node from this pool.
                items:
                  description: Keeps pods that do not tolerate it off a node.
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      type: string
                    timeAdded:
                      description: When a `NoExecute` taint was added.
                      format: date-time
                      type: string
                    value:
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
              ttlSecondsAfterEmpty:
                description: How long a node may be empty before it is removed. Unset is for ever.
                format: int64
                minimum: 0.0
                type: integer
              ttlSecondsUntilExpired:
                description: The age at which a node is replaced. Unset is never.
                format: int64
                minimum: 0.0
                type: integer
              weight:
                description: Heavier pools are tried first. Unset counts as 0.
                format: int32
                maximum: 100.0
                minimum: 1.0
                type: integer
            type: object
          status:
            description: What the pool has launched.
            properties:
              conditions:
                description: Not written.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that the condition was set from.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    severity:
                      description: Warning for a finding that calls for the node's removal.
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              lastScaleTime:
                description: Not written.
                format: date-time
                type: string
              resources:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The summed capacity of the pool's nodes.
                type: object
            type: object
        title: Provisioner
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: Machine
    plural: machines
    singular: machine
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.node\.kubernetes\.io/instance-type
      name: Type
      type: string
    - jsonPath: .metadata.labels.topology\.kubernetes\.io/zone
      name: Zone
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.labels.karpenter\.sh/capacity-type
      name: Capacity
      priority: 1
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/provisioner-name
      name: Provisioner
      priority: 1
      type: string
    - jsonPath: .spec.machineTemplateRef.name
      name: Template
      priority: 1
      type: string
    name: v1alpha5
    schema:
      openAPIV3Schema:
        description: A request for one node. Deleting it drains the node and deletes the instance.
        properties:
          spec:
            description: The node that is wanted.
            properties:
              kubelet:
                description: Settings for the node's kubelet.
                properties:
                  clusterDNS:
                    description: Addresses of the cluster's DNS servers.
                    items:
                      type: string
                    type: array
                  containerRuntime:
                    type: string
                  cpuCFSQuota:
                    description: Whether CPU limits are enforced.
                    type: boolean
                  evictionHard:
                    additionalProperties:
                      type: string
                    description: By signal, the quantity or percentage below which pods are evicted at once.
                    type: object
                  evictionMaxPodGracePeriod:
                    description: The most seconds that a pod gets to stop in a soft eviction.
                    format: int32
                    type: integer
                  evictionSoft:
                    additionalProperties:
                      type: string
                    description: >-
                      By signal, the quantity or percentage below which pods are evicted after a
                      grace period.
                    type: object
                  evictionSoftGracePeriod:
                    additionalProperties:
                      type: string
                    description: That grace period, for each signal of `evictionSoft`.
                    type: object
                  imageGCHighThresholdPercent:
                    description: The disk usage at which unused images are deleted.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  imageGCLowThresholdPercent:
                    description: The disk usage down to which unused images are deleted.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  kubeReserved:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: Held back for Kubernetes itself.
                    type: object
                  maxPods:
                    description: The most pods on a node.
                    format: int32
                    minimum: 0.0
                    type: integer
                  podsPerCore:
                    description: The most pods for each CPU. With `maxPods`, the lower count applies.
                    format: int32
                    minimum: 0.0
                    type: integer
                  systemReserved:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: Held back for the operating system.
                    type: object
                type: object
              machineTemplateRef:
                description: Names the provider's configuration object.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - name
                type: object
              requirements:
                description: The values that the node's labels may take.
                items:
                  description: A constraint on one node label. All constraints on the same label must hold.
                  properties:
                    key:
                      description: The label.
                      maxLength: 316
                      type: string
                    operator:
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      type: string
                    values:
                      description: At least one for In; exactly one whole number for a comparison.
                      items:
                        maxLength: 63
                        type: string
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                type: array
              resources:
                description: What the node must provide.
                properties:
                  requests:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: The least of each resource. `storage` is the size of the disk.
                    type: object
                type: object
              startupTaints:
                description: >-
                  Put on the node for something else to lift. The node is initialized only once
                  they are gone.
                items:
                  description: Keeps pods that do not tolerate it off a node.
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      type: string
                    timeAdded:
                      description: When a `NoExecute` taint was added.
                      format: date-time
                      type: string
                    value:
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
              taints:
                description: Put on the node when it registers.
                items:
                  description: Keeps pods that do not tolerate it off a node.
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      type: string
                    timeAdded:
                      description: When a `NoExecute` taint was added.
                      format: date-time
                      type: string
                    value:
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
            type: object
          status:
            description: How far the claim has come.
            properties:
              allocatable:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: What is left of the capacity for pods.
                type: object
              capacity:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The catalog's figures from launch, and the Node's from registration.
                type: object
              conditions:
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that the condition was set from.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    severity:
                      description: Warning for a finding that calls for the node's removal.
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              imageID:
                description: The image that the instance booted from.
                type: string
              lastPodEventTime:
                description: When a pod other than a DaemonSet's last came or went.
                format: date-time
                type: string
              nodeName:
                description: Set at registration.
                type: string
              providerID:
                description: Matches the claim to its Node. Set at launch.
                type: string
            type: object
        title: Machine
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodePool
    plural: nodepools
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.nodeClassRef.name
      name: NodeClass
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    - jsonPath: .status.resources.cpu
      name: CPU
      priority: 1
      type: string
    - jsonPath: .status.resources.memory
      name: Memory
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A pool of nodes that are launched for pending pods, or kept at a fixed count.
        properties:
          spec:
            description: The nodes that may be launched, and when they are removed.
            properties:
              disruption:
                default:
                  budgets:
                  - nodes: 10%
                  consolidateAfter: 0s
                  consolidationPolicy: WhenEmptyOrUnderutilized
                description: When nodes that work may be removed or replaced.
                properties:
                  budgets:
                    default:
                    - nodes: 10%
                    description: >-
                      Caps on how many nodes are disrupted at once. The strictest one that applies
                      holds.
                    items:
                      properties:
                        duration:
                          description: How long it then applies, in hours and minutes.
                          pattern: ^([0-9]+h|[0-9]+m|[0-9]+h[0-9]+m)(0s)?$
                          type: string
                        nodes:
                          default: 10%
                          description: A count, or a percentage of the pool's nodes, which is rounded up.
                          pattern: ^([0-9]+|([0-9]{1,2}|100)%)$
                          type: string
                        reasons:
                          description: The kinds of disruption that are capped. Unset is all.
                          items:
                            enum:
                            - Empty
                            - Drifted
                            - Underutilized
                            - Unhealthy
                            type: string
                          type: array
                        schedule:
                          description: When the budget starts to apply, as a cron schedule in UTC. Unset is always.
                          pattern: ^\s*(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|\S+(\s+\S+){4})\s*$
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: schedule and duration come together or not at all
                        rule: has(self.schedule) == has(self.duration)
                    maxItems: 50
                    type: array
                  consolidateAfter:
                    default: 0s
                    description: How long a node's pods must have stayed the same. Never keeps empty nodes too.
                    pattern: ^(([0-9]+[hms])+|Never)$
                    type: string
                  consolidationPolicy:
                    default: WhenEmptyOrUnderutilized
                    description: >-
                      Which nodes are consolidated. Balanced also weighs the saving against the
                      evictions.
                    enum:
                    - WhenEmpty
                    - WhenEmptyOrUnderutilized
                    - Balanced
                    type: string
                type: object
              limits:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: >-
                  Caps on the summed capacity of the pool's nodes, and under `nodes` on their
                  count.
                type: object
              replicas:
                description: Keeps this many nodes, whatever the demand.
                format: int64
                minimum: 0.0
                type: integer
              template:
                description: What each node is to be.
                properties:
                  metadata:
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Put on every node.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Put on every node. Pods may select them.
                        maxProperties: 100
                        type: object
                    type: object
                  spec:
                    properties:
                      expireAfter:
                        default: 720h
                        description: The age at which a node is drained and deleted, or Never.
                        pattern: ^(([0-9]+[hms])+|Never)$
                        type: string
                      nodeClassRef:
                        description: Names the provider's configuration object.
                        properties:
                          group:
                            description: Its API group, without a version.
                            pattern: ^[^/]+$
                            type: string
                          kind:
                            minLength: 1
                            type: string
                          name:
                            minLength: 1
                            type: string
                        required:
                        - group
                        - kind
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: group and kind cannot be changed
                          rule: self.group == oldSelf.group && self.kind == oldSelf.kind
                      requirements:
                        description: The values that a node's labels may take.
                        items:
                          description: A constraint on one node label. All constraints on the same label must hold.
                          properties:
                            key:
                              description: The label.
                              maxLength: 316
                              type: string
                            minValues:
                              description: How many distinct values of the label the candidates of a launch must offer.
                              format: int32
                              maximum: 50.0
                              minimum: 1.0
                              type: integer
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              - Gt
                              - Lt
                              - Gte
                              - Lte
                              type: string
                            values:
                              description: At least one for In; exactly one whole number for a comparison.
                              items:
                                maxLength: 63
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        maxItems: 100
                        type: array
                        x-kubernetes-validations:
                        - message: key is the hostname or is in a restricted domain
                          rule: >-
                            self.all(e, e.key != 'kubernetes.io/hostname' && (e.key in
                            ['karpenter.sh/capacity-type', 'karpenter.sh/nodepool'] ||
                            !e.key.matches('^(.*[.])?karpenter[.]sh/')))
                        - message: In needs at least one value
                          rule: self.all(e, e.operator != 'In' || has(e.values) && size(e.values) > 0)
                        - message: a comparison needs exactly one whole number
                          rule: >-
                            self.all(e, !(e.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || has(e.values) &&
                            size(e.values) == 1 && int(e.values[0]) >= 0)
                        - message: minValues is more than the values listed
                          rule: >-
                            self.all(e, e.operator != 'In' || !has(e.minValues) || size(e.values) >=
                            e.minValues)
                      startupTaints:
                        description: Put on every node for something else to lift. Pods need not tolerate them.
                        items:
                          description: Keeps pods that do not tolerate it off a node.
                          properties:
                            effect:
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              type: string
                            timeAdded:
                              description: When a `NoExecute` taint was added.
                              format: date-time
                              type: string
                            value:
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                      taints:
                        description: Put on every node. Only pods that tolerate them get a node from this pool.
                        items:
                          description: Keeps pods that do not tolerate it off a node.
                          properties:
                            effect:
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              type: string
                            timeAdded:
                              description: When a `NoExecute` taint was added.
                              format: date-time
                              type: string
                            value:
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                      terminationGracePeriod:
                        description: How long a drain may take before pods are deleted regardless. Unset is for ever.
                        pattern: ^([0-9]+[hms])+$
                        type: string
                    required:
                    - nodeClassRef
                    - requirements
                    type: object
                required:
                - spec
                type: object
              weight:
                description: Heavier pools are tried first. Unset counts as 0.
                format: int32
                maximum: 100.0
                minimum: 1.0
                type: integer
            required:
            - template
            type: object
            x-kubernetes-validations:
            - fieldPath: .replicas
              message: cannot be added to or removed from an existing pool
              rule: has(self.replicas) == has(oldSelf.replicas)
            - fieldPath: .weight
              message: cannot be set with replicas
              rule: "!has(self.replicas) || !has(self.weight)"
            - fieldPath: .limits
              message: only nodes can be limited with replicas
              rule: "!has(self.replicas) || !has(self.limits) || self.limits.all(name, name == 'nodes')"
          status:
            description: What the pool has launched, and whether it can launch more.
            properties:
              conditions:
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that the condition was set from.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    severity:
                      description: Warning for a finding that calls for the node's removal.
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              nodeClassObservedGeneration:
                description: Not written.
                format: int64
                type: integer
              nodes:
                default: 0
                description: How many nodes the pool has.
                format: int64
                type: integer
              resources:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The summed capacity of the pool's nodes.
                type: object
            type: object
        required:
        - spec
        title: NodePool
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.nodes
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeclaims.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodeClaim
    plural: nodeclaims
    singular: nodeclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.node\.kubernetes\.io/instance-type
      name: Type
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/capacity-type
      name: Capacity
      type: string
    - jsonPath: .metadata.labels.topology\.kubernetes\.io/zone
      name: Zone
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.imageID
      name: ImageID
      priority: 1
      type: string
    - jsonPath: .status.providerID
      name: ID
      priority: 1
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/nodepool
      name: NodePool
      priority: 1
      type: string
    - jsonPath: .spec.nodeClassRef.name
      name: NodeClass
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A request for one node. Deleting it drains the node and deletes the instance.
        properties:
          spec:
            description: The node that is wanted.
            properties:
              expireAfter:
                default: 720h
                description: The age at which the node is drained and deleted, or Never.
                pattern: ^(([0-9]+[hms])+|Never)$
                type: string
              nodeClassRef:
                description: Names the provider's configuration object.
                properties:
                  group:
                    description: Its API group, without a version.
                    pattern: ^[^/]+$
                    type: string
                  kind:
                    minLength: 1
                    type: string
                  name:
                    minLength: 1
                    type: string
                required:
                - group
                - kind
                - name
                type: object
              requirements:
                description: The values that the node's labels may take.
                items:
                  description: A constraint on one node label. All constraints on the same label must hold.
                  properties:
                    key:
                      description: The label.
                      maxLength: 316
                      type: string
                    minValues:
                      description: How many distinct values of the label the candidates of a launch must offer.
                      format: int32
                      maximum: 50.0
                      minimum: 1.0
                      type: integer
                    operator:
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                      type: string
                    values:
                      description: At least one for In; exactly one whole number for a comparison.
                      items:
                        maxLength: 63
                        type: string
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-validations:
                - message: key is the hostname or is in a restricted domain
                  rule: >-
                    self.all(e, e.key != 'kubernetes.io/hostname' && (e.key in
                    ['karpenter.sh/capacity-type', 'karpenter.sh/nodepool'] ||
                    !e.key.matches('^(.*[.])?karpenter[.]sh/')))
                - message: In needs at least one value
                  rule: self.all(e, e.operator != 'In' || has(e.values) && size(e.values) > 0)
                - message: a comparison needs exactly one whole number
                  rule: >-
                    self.all(e, !(e.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || has(e.values) &&
                    size(e.values) == 1 && int(e.values[0]) >= 0)
                - message: minValues is more than the values listed
                  rule: >-
                    self.all(e, e.operator != 'In' || !has(e.minValues) || size(e.values) >=
                    e.minValues)
              resources:
                description: What the node must provide.
                properties:
                  requests:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: The least of each resource. `storage` is the size of the disk.
                    type: object
                type: object
              startupTaints:
                description: >-
                  Put on the node for something else to lift. The node is initialized only once
                  they are gone.
                items:
                  description: Keeps pods that do not tolerate it off a node.
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      type: string
                    timeAdded:
                      description: When a `NoExecute` taint was added.
                      format: date-time
                      type: string
                    value:
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
              taints:
                description: Put on the node when it registers.
                items:
                  description: Keeps pods that do not tolerate it off a node.
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      type: string
                    timeAdded:
                      description: When a `NoExecute` taint was added.
                      format: date-time
                      type: string
                    value:
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
              terminationGracePeriod:
                description: How long a drain may take before pods are deleted regardless. Unset is for ever.
                pattern: ^([0-9]+[hms])+$
                type: string
            required:
            - nodeClassRef
            - requirements
            type: object
            x-kubernetes-validations:
            - message: cannot be changed
              rule: self == oldSelf
          status:
            description: How far the claim has come.
            properties:
              allocatable:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: What is left of the capacity for pods.
                type: object
              capacity:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The catalog's figures from launch, and the Node's from registration.
                type: object
              conditions:
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that the condition was set from.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    severity:
                      description: Warning for a finding that calls for the node's removal.
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              imageID:
                description: The image that the instance booted from.
                type: string
              lastPodEventTime:
                description: When a pod other than a DaemonSet's last came or went.
                format: date-time
                type: string
              nodeName:
                description: Set at registration.
                type: string
              providerID:
                description: Matches the claim to its Node. Set at launch.
                type: string
            type: object
        required:
        - spec
        title: NodeClaim
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeoverlays.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodeOverlay
    plural: nodeoverlays
    shortNames:
    - overlays
    singular: nodeoverlay
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A correction to the prices or resources in the provider's catalog.
        properties:
          spec:
            description: Which offerings are corrected, and how.
            properties:
              capacity:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: Extended resources that the nodes will advertise.
                type: object
              price:
                description: Replaces the price for an hour.
                pattern: ^[0-9]+(\.[0-9]+)?$
                type: string
              priceAdjustment:
                description: A signed amount or percentage that is added to the price, such as +0.05 or -10%.
                pattern: ^[+-][0-9]*\.?[0-9]+%?$
                type: string
              requirements:
                description: Selects offerings by the labels that their nodes would have.
                items:
                  description: A constraint on one node label. All constraints on the same label must hold.
                  properties:
                    key:
                      description: The label.
                      maxLength: 316
                      type: string
                    operator:
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                      type: string
                    values:
                      description: At least one for In; exactly one whole number for a comparison.
                      items:
                        maxLength: 63
                        type: string
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                maxItems: 100
                type: array
              weight:
                description: Where overlays overlap, the heaviest alone applies. Unset counts as 0.
                format: int32
                maximum: 10000.0
                minimum: 1.0
                type: integer
            required:
            - requirements
            type: object
            x-kubernetes-validations:
            - fieldPath: .priceAdjustment
              message: cannot be set with price
              rule: "!has(self.price) || !has(self.priceAdjustment)"
          status:
            properties:
              conditions:
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that the condition was set from.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    severity:
                      description: Warning for a finding that calls for the node's removal.
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
            type: object
        required:
        - spec
        title: NodeOverlay
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names:
    categories:
    - autoscaling
    kind: CapacityBuffer
    plural: capacitybuffers
    shortNames:
    - cb
    singular: capacitybuffer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provisioningStrategy
      name: Strategy
      type: string
    - jsonPath: .status.podTemplateRef.name
      name: PodTemplate
      type: string
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[*].type
      name: ConditionsType
      type: string
    - jsonPath: .status.conditions[*].status
      name: ConditionsStatus
      type: string
    - jsonPath: .status.conditions[*].reason
      name: ConditionsReason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Room that is kept for pods which do not exist yet.
        properties:
          spec:
            description: The shape of the pods that room is kept for, and how many.
            properties:
              limits:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: Caps on the summed requests. Alone, they are filled.
                type: object
              percentage:
                description: A share of the workload's replicas, rounded up.
                format: int32
                minimum: 0.0
                type: integer
              podTemplateRef:
                description: A PodTemplate in the buffer's namespace.
                properties:
                  name:
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                default: buffer.x-k8s.io/active-capacity
                description: How the room is held.
                type: string
              replicas:
                description: A number of pods. With `percentage`, the larger count applies.
                format: int32
                minimum: 0.0
                type: integer
              scalableRef:
                description: A Deployment, StatefulSet or ReplicaSet in the buffer's namespace.
                properties:
                  apiGroup:
                    type: string
                  kind:
                    type: string
                  name:
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .scalableRef
              message: cannot be set with podTemplateRef
              rule: "!has(self.podTemplateRef) || !has(self.scalableRef)"
            - fieldPath: .podTemplateRef
              message: needs replicas or limits
              rule: "!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)"
          status:
            description: The room that is being kept.
            properties:
              conditions:
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that the condition was set from.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    severity:
                      description: Warning for a finding that calls for the node's removal.
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              podTemplateGeneration:
                format: int64
                type: integer
              podTemplateRef:
                description: A PodTemplate in the buffer's namespace.
                properties:
                  name:
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                type: string
              replicas:
                format: int32
                minimum: 0.0
                type: integer
            type: object
        title: CapacityBuffer
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequests.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names:
    kind: ProvisioningRequest
    plural: provisioningrequests
    shortNames:
    - provreq
    - provreqs
    singular: provisioningrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Provisioned")].status
      name: Provisioned
      type: string
    - jsonPath: .status.conditions[?(@.type=="Failed")].status
      name: Failed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Asks for room for a set of pods, all of it or none, before the pods are created.
        properties:
          spec:
            description: The pods that need room, and how it is to be found.
            properties:
              parameters:
                additionalProperties:
                  maxLength: 255
                  type: string
                description: Tenon reads ValidUntilSeconds, noRetry and processorInstance.
                maxProperties: 100
                type: object
              podSets:
                items:
                  description: So many pods of one template.
                  properties:
                    count:
                      format: int32
                      minimum: 1.0
                      type: integer
                    podTemplateRef:
                      description: A PodTemplate in the request's namespace.
                      properties:
                        name:
                          default: ""
                          maxLength: 253
                          type: string
                      type: object
                  required:
                  - count
                  - podTemplateRef
                  type: object
                maxItems: 32
                minItems: 1
                type: array
              provisioningClassName:
                description: >-
                  Tenon serves check-capacity.autoscaling.x-k8s.io and
                  best-effort-atomic-scale-up.autoscaling.x-k8s.io.
                maxLength: 253
                type: string
            required:
            - podSets
            - provisioningClassName
            type: object
            x-kubernetes-validations:
            - message: cannot be changed
              rule: self == oldSelf
          status:
            description: How far the request has come.
            properties:
              conditions:
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that the condition was set from.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    severity:
                      description: Warning for a finding that calls for the node's removal.
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              provisioningClassDetails:
                additionalProperties:
                  type: string
                description: For the classes of other autoscalers. Tenon writes none.
                type: object
            type: object
        required:
        - spec
        title: ProvisioningRequest
        type: object
    served: true
    storage: true
    subresources:
      status: {}

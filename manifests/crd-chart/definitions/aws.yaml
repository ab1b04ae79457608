apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ec2nodeclasses.karpenter.k8s.aws
spec:
  group: karpenter.k8s.aws
  names:
    categories:
    - karpenter
    kind: EC2NodeClass
    plural: ec2nodeclasses
    shortNames:
    - ec2nc
    - ec2ncs
    singular: ec2nodeclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.role
      name: Role
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The network, image and disks of a NodePool's EC2 instances.
        properties:
          spec:
            description: What the nodes are made from.
            properties:
              amiFamily:
                description: "AL2023, Bottlerocket, AL2 or Custom: the format of the user data. An alias implies it."
                type: string
              amiSelectorTerms:
                description: Of the images that any of these match, the newest for each architecture is used.
                items:
                  description: An alias, a parameter, an ID, or a name, owner and tags that must all match.
                  properties:
                    alias:
                      description: Such as al2023@latest or bottlerocket@v1.50.0.
                      type: string
                    id:
                      type: string
                    name:
                      type: string
                    owner:
                      description: With a name, the default is `self` and `amazon`.
                      type: string
                    ssmParameter:
                      description: An SSM parameter that holds an image's ID.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      type: object
                  type: object
                type: array
              associatePublicIPAddress:
                description: Unset leaves it to the subnet.
                type: boolean
              blockDeviceMappings:
                items:
                  description: A volume to attach.
                  properties:
                    deviceName:
                      description: Such as /dev/xvda.
                      type: string
                    ebs:
                      properties:
                        deleteOnTermination:
                          type: boolean
                        encrypted:
                          type: boolean
                        iops:
                          format: int32
                          type: integer
                        kmsKeyID:
                          type: string
                        snapshotID:
                          type: string
                        throughput:
                          description: In MiB/s.
                          format: int32
                          type: integer
                        volumeInitializationRate:
                          description: How fast the snapshot is loaded, in MiB/s.
                          format: int32
                          type: integer
                        volumeSize:
                          description: Rounded up to whole GiB. Required unless there is a snapshot.
                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        volumeType:
                          type: string
                      type: object
                    rootVolume:
                      description: Whether this volume holds the kubelet's data.
                      type: boolean
                  required:
                  - deviceName
                  - ebs
                  type: object
                type: array
              capacityReservationSelectorTerms:
                description: >-
                  The capacity reservations and capacity blocks that any of these match are used
                  before other capacity.
                items:
                  description: An ID, or an owner, match criteria and tags that must all match.
                  properties:
                    id:
                      type: string
                    instanceMatchCriteria:
                      description: "`open` or `targeted`."
                      type: string
                    ownerID:
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      type: object
                  type: object
                type: array
              connectionTracking:
                description: How long idle connections are tracked, in seconds.
                properties:
                  tcpEstablishedTimeout:
                    format: int32
                    type: integer
                  udpStreamTimeout:
                    format: int32
                    type: integer
                  udpTimeout:
                    format: int32
                    type: integer
                type: object
              context:
                description: Passed to EC2 Fleet.
                type: string
              cpuOptions:
                properties:
                  nestedVirtualization:
                    enum:
                    - enabled
                    - disabled
                    - null
                    type: string
                type: object
              detailedMonitoring:
                type: boolean
              instanceProfile:
                description: The name of an existing instance profile. Excludes `role`.
                type: string
              instanceStorePolicy:
                description: RAID0 puts the pods' ephemeral storage on the local NVMe disks.
                type: string
              ipPrefixCount:
                description: How many address prefixes each interface starts with.
                format: int32
                type: integer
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
                x-kubernetes-preserve-unknown-fields: true
              metadataOptions:
                description: How the instance metadata service answers.
                properties:
                  httpEndpoint:
                    description: "`enabled`, the default, or `disabled`."
                    type: string
                  httpProtocolIPv6:
                    description: "`enabled`, or `disabled`, the default."
                    type: string
                  httpPutResponseHopLimit:
                    description: 1 keeps pods from reaching it.
                    format: int32
                    type: integer
                  httpTokens:
                    description: "`required`, the default, or `optional`."
                    type: string
                type: object
              networkInterfaces:
                description: >-
                  Unset is one interface, or as many EFA interfaces as the type has if a pod asks
                  for any.
                items:
                  properties:
                    deviceIndex:
                      format: int32
                      type: integer
                    interfaceType:
                      enum:
                      - interface
                      - efa-only
                      type: string
                    networkCardIndex:
                      format: int32
                      type: integer
                  required:
                  - deviceIndex
                  - interfaceType
                  - networkCardIndex
                  type: object
                type: array
              placementGroupSelector:
                description: A name or an ID.
                properties:
                  id:
                    type: string
                  name:
                    type: string
                type: object
              role:
                description: >-
                  The IAM role of the nodes, for which an instance profile is made. Excludes
                  `instanceProfile`.
                type: string
              securityGroupSelectorTerms:
                description: Instances get all the groups that any of these match.
                items:
                  description: An ID, or a name and tags that must all match.
                  properties:
                    id:
                      type: string
                    name:
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      type: object
                  type: object
                type: array
              subnetSelectorTerms:
                description: Instances go in the subnets that any of these match.
                items:
                  description: An ID, or tags that must all match. A value of `*` matches any.
                  properties:
                    id:
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      type: object
                  type: object
                type: array
              tags:
                additionalProperties:
                  type: string
                description: Put on instances, volumes, network interfaces, fleets and launch templates.
                type: object
              userData:
                description: Merged with what makes the node join, except in the Custom family.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What the selectors found.
            properties:
              amis:
                items:
                  properties:
                    id:
                      type: string
                    name:
                      type: string
                    requirements:
                      description: The instance types that it is used for.
                      items:
                        properties:
                          key:
                            type: string
                          operator:
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                  required:
                  - id
                  - requirements
                  type: object
                type: array
              capacityReservations:
                items:
                  description: An active capacity reservation.
                  properties:
                    availabilityZone:
                      default: ""
                      type: string
                    endTime:
                      type: string
                    id:
                      default: ""
                      type: string
                    instanceMatchCriteria:
                      default: ""
                      type: string
                    instanceType:
                      default: ""
                      type: string
                    interruptible:
                      default: false
                      type: boolean
                    ownerID:
                      default: ""
                      type: string
                    reservationType:
                      default: ""
                      description: "`default` or `capacity-block`."
                      type: string
                    state:
                      default: ""
                      description: "`active`, or `expiring` for a capacity block whose nodes are being drained."
                      type: string
                  type: object
                type: array
              conditions:
                description: Ready, and AllFieldsApplied, which names the fields that Tenon cannot honour.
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
              instanceProfile:
                type: string
              securityGroups:
                items:
                  properties:
                    id:
                      type: string
                    name:
                      default: ""
                      type: string
                  required:
                  - id
                  type: object
                type: array
              subnets:
                items:
                  properties:
                    id:
                      type: string
                    zone:
                      type: string
                    zoneID:
                      default: ""
                      type: string
                  required:
                  - id
                  - zone
                  type: object
                type: array
            type: object
        title: Ec2NodeClass
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: awsnodetemplates.karpenter.k8s.aws
spec:
  group: karpenter.k8s.aws
  names:
    categories:
    - karpenter
    kind: AWSNodeTemplate
    plural: awsnodetemplates
    singular: awsnodetemplate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The network, image and disks of a Provisioner's EC2 instances.
        properties:
          spec:
            description: What the nodes are made from.
            properties:
              amiFamily:
                description: AL2, the default, AL2023, Bottlerocket or Custom.
                type: string
              amiSelector:
                additionalProperties:
                  type: string
                description: >-
                  As `subnetSelector`, and also `aws::name` and `aws::owners`. Unset is the
                  family's latest images.
                type: object
              blockDeviceMappings:
                items:
                  description: A volume to attach.
                  properties:
                    deviceName:
                      description: Such as /dev/xvda.
                      type: string
                    ebs:
                      properties:
                        deleteOnTermination:
                          type: boolean
                        encrypted:
                          type: boolean
                        iops:
                          format: int32
                          type: integer
                        kmsKeyID:
                          type: string
                        snapshotID:
                          type: string
                        throughput:
                          description: In MiB/s.
                          format: int32
                          type: integer
                        volumeInitializationRate:
                          description: How fast the snapshot is loaded, in MiB/s.
                          format: int32
                          type: integer
                        volumeSize:
                          description: Rounded up to whole GiB. Required unless there is a snapshot.
                          pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        volumeType:
                          type: string
                      type: object
                    rootVolume:
                      description: Whether this volume holds the kubelet's data.
                      type: boolean
                  required:
                  - deviceName
                  - ebs
                  type: object
                type: array
              context:
                description: Passed to EC2 Fleet.
                type: string
              detailedMonitoring:
                type: boolean
              instanceProfile:
                description: Unset is Tenon's `--default-instance-profile`.
                type: string
              launchTemplate:
                description: >-
                  The name of a launch template of your own, which decides all but subnets and
                  tags.
                type: string
              metadataOptions:
                description: How the instance metadata service answers.
                properties:
                  httpEndpoint:
                    description: "`enabled`, the default, or `disabled`."
                    type: string
                  httpProtocolIPv6:
                    description: "`enabled`, or `disabled`, the default."
                    type: string
                  httpPutResponseHopLimit:
                    description: 1 keeps pods from reaching it.
                    format: int32
                    type: integer
                  httpTokens:
                    description: "`required`, the default, or `optional`."
                    type: string
                type: object
              securityGroupSelector:
                additionalProperties:
                  type: string
                description: As `subnetSelector`.
                type: object
              subnetSelector:
                additionalProperties:
                  type: string
                description: >-
                  Tags that must all match, or `aws::ids`. Commas separate the values to choose
                  from.
                type: object
              tags:
                additionalProperties:
                  type: string
                description: Put on instances, volumes, network interfaces, fleets and launch templates.
                type: object
              userData:
                description: Merged with what makes the node join, except in the Custom family.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What the selectors found.
            properties:
              amis:
                items:
                  properties:
                    id:
                      type: string
                    name:
                      type: string
                    requirements:
                      description: The instance types that it is used for.
                      items:
                        properties:
                          key:
                            type: string
                          operator:
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                  required:
                  - id
                  - requirements
                  type: object
                type: array
              capacityReservations:
                items:
                  description: An active capacity reservation.
                  properties:
                    availabilityZone:
                      default: ""
                      type: string
                    endTime:
                      type: string
                    id:
                      default: ""
                      type: string
                    instanceMatchCriteria:
                      default: ""
                      type: string
                    instanceType:
                      default: ""
                      type: string
                    interruptible:
                      default: false
                      type: boolean
                    ownerID:
                      default: ""
                      type: string
                    reservationType:
                      default: ""
                      description: "`default` or `capacity-block`."
                      type: string
                    state:
                      default: ""
                      description: "`active`, or `expiring` for a capacity block whose nodes are being drained."
                      type: string
                  type: object
                type: array
              conditions:
                description: Ready, and AllFieldsApplied, which names the fields that Tenon cannot honour.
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
              instanceProfile:
                type: string
              securityGroups:
                items:
                  properties:
                    id:
                      type: string
                    name:
                      default: ""
                      type: string
                  required:
                  - id
                  type: object
                type: array
              subnets:
                items:
                  properties:
                    id:
                      type: string
                    zone:
                      type: string
                    zoneID:
                      default: ""
                      type: string
                  required:
                  - id
                  - zone
                  type: object
                type: array
            type: object
        title: AwsNodeTemplate
        type: object
    served: true
    storage: true
    subresources:
      status: {}

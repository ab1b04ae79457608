apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: aksnodeclasses.karpenter.azure.com
spec:
  group: karpenter.azure.com
  names:
    categories:
    - karpenter
    kind: AKSNodeClass
    plural: aksnodeclasses
    shortNames:
    - aksnc
    singular: aksnodeclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: The image, disk and subnet of a NodePool's agent pools.
        properties:
          spec:
            description: What the agent pools are made from.
            properties:
              fipsMode:
                enum:
                - FIPS
                - Disabled
                - null
                type: string
              gpu:
                properties:
                  mode:
                    description: Only Driver, with which AKS installs the GPU's driver.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              imageFamily:
                description: The variants have the names of an agent pool's `osSKU`.
                enum:
                - Ubuntu
                - Ubuntu2204
                - Ubuntu2404
                - AzureLinux
                - null
                type: string
              maxPods:
                description: From 10 to 250. Unset is as many as on the system pool.
                format: int32
                minimum: 0.0
                type: integer
              osDiskSizeGB:
                description: From 30 to 2048. A claim that requests more storage gets more.
                format: int32
                minimum: 0.0
                type: integer
              security:
                properties:
                  encryptionAtHost:
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              tags:
                additionalProperties:
                  type: string
                description: Put on the agent pools. Azure allows no `/` in a name, so that becomes `_`.
                type: object
              vnetSubnetID:
                description: Unset is the system pool's.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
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
        title: AksNodeClass
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: tenon/templates/controller.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: tenon
value: 1000000000
description: Without Tenon no node is launched, so it comes before the pods that wait for one.

---
# Source: tenon/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenon
  namespace: "tenon"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tenon
      app.kubernetes.io/component: controller
---
# Source: tenon/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "tenon"
  namespace: "tenon"
---
# Source: tenon/templates/controller.yaml
# Tenon fills it. It is here so that it goes with the rest.
apiVersion: v1
kind: Secret
metadata:
  name: tenon-tls
  namespace: "tenon"
---
# Source: tenon/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [list, watch]
  # A drain is paced by how many replicas a workload wants.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, volumeattachments]
    verbs: [list, watch]
  # Tenon stands by while a Karpenter runs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [provisioners, nodepools, machines, nodeclaims, nodeoverlays]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers, provisioningrequests]
    verbs: [list, watch]
  # A ProvisioningRequest describes its pods with these.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # A gang gets nodes only for its minimum or more.
  - apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch, delete]
  # A patch wakes a refused pod, sets its deletion cost, or lets its replacement start first. A delete ends a drain at its deadline.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  # What CapacityBuffers refer to.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [karpenter.sh]
    resources: [machines, nodeclaims]
    verbs: [get, create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [provisioners/status, nodepools/status, machines/status, nodeclaims/status, nodeoverlays/status]
    verbs: [patch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status, provisioningrequests/status]
    verbs: [patch]
  # A Lease outside kube-system and karpenter is Karpenter's only if an account of its namespace may write claims.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [list]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # Some clusters ask this of whoever names an owner that must wait for its dependents.
  - apiGroups: [karpenter.sh]
    resources: [provisioners/finalizers, nodepools/finalizers, machines/finalizers, nodeclaims/finalizers]
    verbs: [update]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [tenon]
    verbs: [get, patch]
---
# Source: tenon/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenon
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tenon"}
subjects:
  - {kind: ServiceAccount, name: "tenon", namespace: "tenon"}
---
# Source: tenon/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon
  namespace: "tenon"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tenon-steering, tenon-scheduler]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tenon-leader]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tenon-steering]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    # The history has one for each day of a month.
    resourceNames: [tenon-learned, tenon-history-0, tenon-history-1, tenon-history-2, tenon-history-3, tenon-history-4, tenon-history-5, tenon-history-6, tenon-history-7, tenon-history-8, tenon-history-9, tenon-history-10, tenon-history-11, tenon-history-12, tenon-history-13, tenon-history-14, tenon-history-15, tenon-history-16, tenon-history-17, tenon-history-18, tenon-history-19, tenon-history-20, tenon-history-21, tenon-history-22, tenon-history-23, tenon-history-24, tenon-history-25, tenon-history-26, tenon-history-27, tenon-history-28, tenon-history-29, tenon-history-30]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [tenon-tls]
    verbs: [get, create, patch, update]
---
# Source: tenon/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon
  namespace: "tenon"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "tenon"}
subjects:
  - {kind: ServiceAccount, name: "tenon", namespace: "tenon"}

---
# Source: tenon/templates/controller.yaml
apiVersion: v1
kind: Service
metadata:
  name: tenon
  namespace: "tenon"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: tenon
spec:
  selector:
    app.kubernetes.io/name: tenon
    app.kubernetes.io/component: controller
  ports:
    - {name: https, port: 443, targetPort: https}
---
# Source: tenon/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenon
  namespace: "tenon"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: tenon
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tenon
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: tenon
    spec:
      serviceAccountName: "tenon"
      # A ServiceAccount from elsewhere may turn this off, as Karpenter's does.
      automountServiceAccountToken: true
      dnsPolicy: ClusterFirst
      # They would add TENON_* variables.
      enableServiceLinks: false
      priorityClassName: "tenon"
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - key: CriticalAddonsOnly
          operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: karpenter.sh/nodepool
                operator: DoesNotExist
              - key: karpenter.sh/provisioner-name
                operator: DoesNotExist
              - key: karpenter.sh/registered
                operator: DoesNotExist
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: controller
                  app.kubernetes.io/name: tenon
              topologyKey: kubernetes.io/hostname
            weight: 100
      containers:
        - name: tenon
          image: "tenon:0.1.0"
          args: [serve]
          env:
            # Whichever family of addresses the cluster uses.
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: TENON_LISTEN, value: "$(POD_IP):8443"}
            - {name: "TENON_LOG_FORMAT", value: "json"}
            - {name: "TENON_PROVIDER", value: "http"}
            - {name: "TENON_STATUS_LISTEN", value: "127.0.0.1:8080"}
            - {name: "TENON_TLS_HOST", value: "tenon.tenon.svc"}
            - {name: "TENON_TLS_SECRET", value: "tenon-tls"}
          envFrom:
            - configMapRef:
                name: tenon-settings
          ports:
            - {name: https, containerPort: 8443}
            # On loopback, so only a port-forward reaches it or, with hostNetwork, a process on the node.
            - {name: status, containerPort: 8080}
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Calls keep coming until every node has heard that the pod is leaving the Service.
            preStop: {sleep: {seconds: 5}}
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 250m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: tenon/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: tenon
  annotations:
    # AKS would edit the namespace selectors, and the next upgrade would conflict with that.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.tenon.sh
    clientConfig:
      service: {namespace: "tenon", name: tenon, path: /mutate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "tenon"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: nodes.tenon.sh
    clientConfig:
      service: {namespace: "tenon", name: tenon, path: /mutate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [CREATE]}
  - name: defaults.tenon.sh
    clientConfig:
      service: {namespace: "tenon", name: tenon, path: /mutate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    matchConditions:
      - name: new-spec
        expression: "oldObject == null ? !(has(object.metadata.annotations) && 'tenon.sh/candidates' in object.metadata.annotations) : object.?spec != oldObject.?spec || ['tenon.sh/graceful-expiry', 'tenon.sh/terminate-first', 'tenon.sh/eviction-cost', 'tenon.sh/steer-scale-down'].exists(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])"
    rules:
      - {apiGroups: [karpenter.sh], apiVersions: [v1alpha5], resources: [provisioners], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.sh], apiVersions: [v1alpha5], resources: [machines], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.sh], apiVersions: [v1], resources: [nodepools], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.sh], apiVersions: [v1], resources: [nodeclaims], operations: [CREATE, UPDATE]}
  - name: bindings.tenon.sh
    clientConfig:
      service: {namespace: "tenon", name: tenon, path: /mutate-binding}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 2
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "tenon"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
---
# Source: tenon/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: tenon
  annotations:
    # AKS would edit the namespace selectors, and the next upgrade would conflict with that.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: validation.tenon.sh
    clientConfig:
      service: {namespace: "tenon", name: tenon, path: /validate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    matchConditions:
      - name: new-spec
        expression: "oldObject == null ? !(has(object.metadata.annotations) && 'tenon.sh/candidates' in object.metadata.annotations) : object.?spec != oldObject.?spec || ['tenon.sh/graceful-expiry', 'tenon.sh/terminate-first', 'tenon.sh/eviction-cost', 'tenon.sh/steer-scale-down'].exists(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])"
    rules:
      - {apiGroups: [karpenter.sh], apiVersions: [v1alpha5], resources: [provisioners], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.sh], apiVersions: [v1alpha5], resources: [machines], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.sh], apiVersions: [v1], resources: [nodepools], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.sh], apiVersions: [v1], resources: [nodeclaims], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.sh], apiVersions: [v1alpha1], resources: [nodeoverlays], operations: [CREATE, UPDATE]}
      - {apiGroups: [autoscaling.x-k8s.io], apiVersions: [v1beta1], resources: [capacitybuffers], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.k8s.aws], apiVersions: [v1], resources: [ec2nodeclasses], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.k8s.aws], apiVersions: [v1alpha1], resources: [awsnodetemplates], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.azure.com], apiVersions: [v1beta1], resources: [aksnodeclasses], operations: [CREATE, UPDATE]}
      - {apiGroups: [karpenter.cluster.x-k8s.io], apiVersions: [v1alpha1], resources: [clusterapinodeclasses], operations: [CREATE, UPDATE]}

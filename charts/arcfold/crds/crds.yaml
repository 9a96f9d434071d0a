---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: autoscalingrunnersets.actions.github.com
spec:
  group: actions.github.com
  scope: Namespaced
  names:
    kind: AutoscalingRunnerSet
    listKind: AutoscalingRunnerSetList
    plural: autoscalingrunnersets
    singular: autoscalingrunnerset
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Min
      type: integer
      jsonPath: .spec.minRunners
    - name: Max
      type: integer
      jsonPath: .spec.maxRunners
    - name: Current
      type: integer
      jsonPath: .status.currentRunners
    - name: Pending
      type: integer
      jsonPath: .status.pendingEphemeralRunners
    - name: Running
      type: integer
      jsonPath: .status.runningEphemeralRunners
    - name: Failed
      type: integer
      jsonPath: .status.failedEphemeralRunners
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A scale set of GitHub Actions runners.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              githubConfigUrl:
                description: The organization, repository or enterprise that the runners serve.
                type: string
              githubConfigSecret:
                description: The Secret, or vault entry, with a token or a GitHub App's keys.
                type: string
              githubServerTLS:
                type: object
                properties:
                  certificateFrom:
                    type: object
                    properties:
                      configMapKeyRef:
                        type: object
                        properties:
                          name:
                            type: string
                          key:
                            type: string
                          optional:
                            type: boolean
              proxy:
                type: object
                properties:
                  http:
                    type: object
                    properties:
                      url:
                        type: string
                      credentialSecretRef:
                        type: string
                  https:
                    type: object
                    properties:
                      url:
                        type: string
                      credentialSecretRef:
                        type: string
                  noProxy:
                    type: array
                    items:
                      type: string
              vaultConfig:
                type: object
                properties:
                  type:
                    type: string
                  azureKeyVault:
                    type: object
                    properties:
                      url:
                        type: string
                      tenantId:
                        type: string
                      clientId:
                        type: string
                      certificatePath:
                        type: string
                  proxy:
                    type: object
                    properties:
                      http:
                        type: object
                        properties:
                          url:
                            type: string
                          credentialSecretRef:
                            type: string
                      https:
                        type: object
                        properties:
                          url:
                            type: string
                          credentialSecretRef:
                            type: string
                      noProxy:
                        type: array
                        items:
                          type: string
              runnerGroup:
                description: The runner group; empty is the default group.
                type: string
              runnerScaleSetName:
                description: The name for runs-on; empty is this object's name.
                type: string
              runnerScaleSetLabels:
                description: Further labels for runs-on.
                type: array
                items:
                  type: string
              minRunners:
                description: Idle runners kept on top of the assigned jobs.
                type: integer
                minimum: 0
              maxRunners:
                description: The most runners at once; absent is no limit.
                type: integer
                minimum: 0
              template:
                description: The runner pod. It needs a container named runner.
                type: object
                properties:
                  metadata:
                    type: object
                    properties:
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                      name:
                        type: string
                      namespace:
                        type: string
                      finalizers:
                        type: array
                        items:
                          type: string
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              listenerTemplate:
                type: object
                properties:
                  metadata:
                    type: object
                    properties:
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                      name:
                        type: string
                      namespace:
                        type: string
                      finalizers:
                        type: array
                        items:
                          type: string
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              listenerMetrics:
                type: object
                properties:
                  counters:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        labels:
                          type: array
                          items:
                            type: string
                  gauges:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        labels:
                          type: array
                          items:
                            type: string
                  histograms:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        labels:
                          type: array
                          items:
                            type: string
                        buckets:
                          type: array
                          items:
                            type: number
              listenerConfig:
                type: object
                properties:
                  scaler:
                    type: object
                    properties:
                      qps:
                        type: integer
                      burst:
                        type: integer
                x-kubernetes-preserve-unknown-fields: true
              autoscalingListener:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              listenerServiceAccountMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              listenerRoleMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              listenerRoleBindingMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              listenerConfigSecretMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              ephemeralRunnerSetMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              ephemeralRunnerMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              ephemeralRunnerConfigSecretMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
          status:
            type: object
            properties:
              phase:
                type: string
              state:
                description: Written by ARC before 0.14.
                type: string
              observedGeneration:
                type: integer
                format: int64
              currentRunners:
                type: integer
              pendingEphemeralRunners:
                type: integer
              runningEphemeralRunners:
                type: integer
              failedEphemeralRunners:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                      format: int64
                description: Ready says whether the set serves its jobs; if not, its message says why and what to
                  do.
              drained:
                description: The set is paused, and has no job and no pod.
                type: boolean
              capacity:
                description: What GitHub is told while the set cannot start more runners.
                type: object
                properties:
                  advertised:
                    type: integer
                  reason:
                    type: string
              pool:
                description: The shared pool, the places that this set holds of it, and its jobs that wait for one.
                type: object
                properties:
                  name:
                    type: string
                  size:
                    type: integer
                  priority:
                    type: integer
                  held:
                    type: integer
                  waiting:
                    type: integer
              schedule:
                description: The bounds in force under a schedule.
                type: object
                properties:
                  minRunners:
                    type: integer
                  maxRunners:
                    type: integer
                  nextChange:
                    type: string
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: autoscalinglisteners.actions.github.com
spec:
  group: actions.github.com
  scope: Namespaced
  names:
    kind: AutoscalingListener
    listKind: AutoscalingListenerList
    plural: autoscalinglisteners
    singular: autoscalinglistener
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Set Namespace
      type: string
      jsonPath: .spec.autoscalingRunnerSetNamespace
    - name: Set
      type: string
      jsonPath: .spec.autoscalingRunnerSetName
    - name: Session
      type: string
      jsonPath: .status.sessionId
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: URL
      type: string
      jsonPath: .spec.githubConfigUrl
      priority: 1
    schema:
      openAPIV3Schema:
        description: A scale set's message session.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              githubConfigUrl:
                description: The organization, repository or enterprise that the runners serve.
                type: string
              githubConfigSecret:
                description: The Secret, or vault entry, with a token or a GitHub App's keys.
                type: string
              githubServerTLS:
                type: object
                properties:
                  certificateFrom:
                    type: object
                    properties:
                      configMapKeyRef:
                        type: object
                        properties:
                          name:
                            type: string
                          key:
                            type: string
                          optional:
                            type: boolean
              proxy:
                type: object
                properties:
                  http:
                    type: object
                    properties:
                      url:
                        type: string
                      credentialSecretRef:
                        type: string
                  https:
                    type: object
                    properties:
                      url:
                        type: string
                      credentialSecretRef:
                        type: string
                  noProxy:
                    type: array
                    items:
                      type: string
              vaultConfig:
                type: object
                properties:
                  type:
                    type: string
                  azureKeyVault:
                    type: object
                    properties:
                      url:
                        type: string
                      tenantId:
                        type: string
                      clientId:
                        type: string
                      certificatePath:
                        type: string
                  proxy:
                    type: object
                    properties:
                      http:
                        type: object
                        properties:
                          url:
                            type: string
                          credentialSecretRef:
                            type: string
                      https:
                        type: object
                        properties:
                          url:
                            type: string
                          credentialSecretRef:
                            type: string
                      noProxy:
                        type: array
                        items:
                          type: string
              autoscalingRunnerSetNamespace:
                type: string
              autoscalingRunnerSetName:
                type: string
              ephemeralRunnerSetName:
                type: string
              image:
                type: string
              runnerScaleSetId:
                type: integer
              minRunners:
                type: integer
                minimum: 0
              maxRunners:
                type: integer
                minimum: 0
              phase:
                description: Running or Stopped; absent is Running.
                type: string
              imagePullSecrets:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
              template:
                type: object
                properties:
                  metadata:
                    type: object
                    properties:
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                      name:
                        type: string
                      namespace:
                        type: string
                      finalizers:
                        type: array
                        items:
                          type: string
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              metrics:
                type: object
                properties:
                  counters:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        labels:
                          type: array
                          items:
                            type: string
                  gauges:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        labels:
                          type: array
                          items:
                            type: string
                  histograms:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        labels:
                          type: array
                          items:
                            type: string
                        buckets:
                          type: array
                          items:
                            type: number
              listenerConfig:
                type: object
                properties:
                  scaler:
                    type: object
                    properties:
                      qps:
                        type: integer
                      burst:
                        type: integer
                x-kubernetes-preserve-unknown-fields: true
              serviceAccountMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              roleMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              roleBindingMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              configSecretMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
          status:
            type: object
            properties:
              sessionId:
                description: The message session, which a restart resumes.
                type: string
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ephemeralrunnersets.actions.github.com
spec:
  group: actions.github.com
  scope: Namespaced
  names:
    kind: EphemeralRunnerSet
    listKind: EphemeralRunnerSetList
    plural: ephemeralrunnersets
    singular: ephemeralrunnerset
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Desired
      type: integer
      jsonPath: .spec.replicas
    - name: Current
      type: integer
      jsonPath: .status.currentReplicas
    - name: Pending
      type: integer
      jsonPath: .status.pendingEphemeralRunners
    - name: Running
      type: integer
      jsonPath: .status.runningEphemeralRunners
    - name: Failed
      type: integer
      jsonPath: .status.failedEphemeralRunners
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A scale set's runners.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              replicas:
                type: integer
              patchID:
                type: integer
              actionableRevision:
                description: Rises when the runner spec changes.
                type: integer
                format: int64
              ephemeralRunnerSpec:
                type: object
                properties:
                  githubConfigUrl:
                    description: The organization, repository or enterprise that the runners serve.
                    type: string
                  githubConfigSecret:
                    description: The Secret, or vault entry, with a token or a GitHub App's keys.
                    type: string
                  githubServerTLS:
                    type: object
                    properties:
                      certificateFrom:
                        type: object
                        properties:
                          configMapKeyRef:
                            type: object
                            properties:
                              name:
                                type: string
                              key:
                                type: string
                              optional:
                                type: boolean
                  proxy:
                    type: object
                    properties:
                      http:
                        type: object
                        properties:
                          url:
                            type: string
                          credentialSecretRef:
                            type: string
                      https:
                        type: object
                        properties:
                          url:
                            type: string
                          credentialSecretRef:
                            type: string
                      noProxy:
                        type: array
                        items:
                          type: string
                  vaultConfig:
                    type: object
                    properties:
                      type:
                        type: string
                      azureKeyVault:
                        type: object
                        properties:
                          url:
                            type: string
                          tenantId:
                            type: string
                          clientId:
                            type: string
                          certificatePath:
                            type: string
                      proxy:
                        type: object
                        properties:
                          http:
                            type: object
                            properties:
                              url:
                                type: string
                              credentialSecretRef:
                                type: string
                          https:
                            type: object
                            properties:
                              url:
                                type: string
                              credentialSecretRef:
                                type: string
                          noProxy:
                            type: array
                            items:
                              type: string
                  runnerScaleSetId:
                    type: integer
                  proxySecretRef:
                    type: string
                  ephemeralRunnerConfigSecretMetadata:
                    type: object
                    properties:
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                  metadata:
                    type: object
                    properties:
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                      name:
                        type: string
                      namespace:
                        type: string
                      finalizers:
                        type: array
                        items:
                          type: string
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
              ephemeralRunnerMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
          status:
            type: object
            properties:
              phase:
                type: string
              currentReplicas:
                type: integer
              pendingEphemeralRunners:
                type: integer
              runningEphemeralRunners:
                type: integer
              failedEphemeralRunners:
                type: integer
              appliedActionableRevision:
                type: integer
                format: int64
              finishedRunnerCleanupPatchID:
                type: integer
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ephemeralrunners.actions.github.com
spec:
  group: actions.github.com
  scope: Namespaced
  names:
    kind: EphemeralRunner
    listKind: EphemeralRunnerList
    plural: ephemeralrunners
    singular: ephemeralrunner
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Runner Id
      type: integer
      jsonPath: .status.runnerId
    - name: Repository
      type: string
      jsonPath: .status.jobRepositoryName
    - name: Job
      type: string
      jsonPath: .status.jobDisplayName
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Job Id
      type: string
      jsonPath: .status.jobId
      priority: 1
    - name: Run Id
      type: integer
      jsonPath: .status.workflowRunId
      priority: 1
    - name: Workflow
      type: string
      jsonPath: .status.jobWorkflowRef
      priority: 1
    - name: URL
      type: string
      jsonPath: .spec.githubConfigUrl
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: One runner, for one job.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              githubConfigUrl:
                description: The organization, repository or enterprise that the runners serve.
                type: string
              githubConfigSecret:
                description: The Secret, or vault entry, with a token or a GitHub App's keys.
                type: string
              githubServerTLS:
                type: object
                properties:
                  certificateFrom:
                    type: object
                    properties:
                      configMapKeyRef:
                        type: object
                        properties:
                          name:
                            type: string
                          key:
                            type: string
                          optional:
                            type: boolean
              proxy:
                type: object
                properties:
                  http:
                    type: object
                    properties:
                      url:
                        type: string
                      credentialSecretRef:
                        type: string
                  https:
                    type: object
                    properties:
                      url:
                        type: string
                      credentialSecretRef:
                        type: string
                  noProxy:
                    type: array
                    items:
                      type: string
              vaultConfig:
                type: object
                properties:
                  type:
                    type: string
                  azureKeyVault:
                    type: object
                    properties:
                      url:
                        type: string
                      tenantId:
                        type: string
                      clientId:
                        type: string
                      certificatePath:
                        type: string
                  proxy:
                    type: object
                    properties:
                      http:
                        type: object
                        properties:
                          url:
                            type: string
                          credentialSecretRef:
                            type: string
                      https:
                        type: object
                        properties:
                          url:
                            type: string
                          credentialSecretRef:
                            type: string
                      noProxy:
                        type: array
                        items:
                          type: string
              runnerScaleSetId:
                type: integer
              proxySecretRef:
                type: string
              ephemeralRunnerConfigSecretMetadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
              metadata:
                type: object
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  finalizers:
                    type: array
                    items:
                      type: string
                x-kubernetes-preserve-unknown-fields: true
              spec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            properties:
              phase:
                type: string
              reason:
                type: string
              message:
                type: string
              runnerName:
                type: string
              jobId:
                type: string
              jobRepositoryName:
                type: string
              jobWorkflowRef:
                type: string
              jobDisplayName:
                type: string
              ready:
                type: boolean
              runnerId:
                type: integer
              jobRequestId:
                type: integer
                format: int64
              workflowRunId:
                type: integer
                format: int64
              failures:
                description: 'By pod UID: a time, or true if written by ARC before 0.12.'
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
              runnerJITConfig:
                description: Written by ARC before 0.13.
                type: string

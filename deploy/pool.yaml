# A pool of pods that hold sandboxes, under the restricted Pod Security Standard. A program reaches one with
#
#   kubectl -n carrel exec -i pool-0 -- carrel serve
#
# as examples/conversations does. That standard allows no namespaces, so the profile accepts the weak backend.
apiVersion: v1
kind: Namespace
metadata:
  name: carrel
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ConfigMap
metadata: {name: profiles, namespace: carrel}
data:
  conversation.yaml: |
    weak: true
    workdir: /tmp
    # Without these, one conversation could reach the pod's own limits, and end all the others in it.
    limits: {memory: 1GiB, processes: 256, tmp: 1GiB}
---
# A StatefulSet, so that a pod that is replaced keeps its name.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: pool, namespace: carrel}
spec:
  replicas: 3
  serviceName: pool
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: carrel-pool}
  template:
    metadata:
      labels: {app: carrel-pool}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: sandboxes
          image: localhost/carrel
          imagePullPolicy: IfNotPresent
          # Each exec brings its own server. The shell only keeps the container alive, and reaps orphans.
          command: [sh, -c, "trap exit TERM; sleep infinity & wait"]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: profiles, mountPath: /profiles, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: profiles, configMap: {name: profiles}}
        - {name: tmp, emptyDir: {sizeLimit: 10Gi}}
---
# All that the program which holds the conversations needs. Whoever can exec in a pod chooses its profiles.
apiVersion: v1
kind: ServiceAccount
metadata: {name: host, namespace: carrel}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: use-pool, namespace: carrel}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: use-pool, namespace: carrel}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: use-pool}
subjects:
  - {kind: ServiceAccount, name: host, namespace: carrel}

apiVersion: apps/v1
kind: Deployment
metadata: { name: ray-head }
spec:
  replicas: 1
  selector: { matchLabels: { app: ray-head } }
  template:
    metadata: { labels: { app: ray-head, part-of: douane } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      volumes: [{ name: objects, emptyDir: { medium: Memory } }]
      containers:
        - name: ray
          image: douane:0.1.0
          args: [/opt/douane/deploy/ray-start, --head, --num-cpus=0, --include-dashboard=false]
          env:
            - { name: RAY_AUTH_MODE, value: "token" }
            - name: RAY_AUTH_TOKEN
              valueFrom: { secretKeyRef: { name: douane, key: RAY_AUTH_TOKEN } }
          volumeMounts: [{ name: objects, mountPath: /dev/shm }]
          startupProbe: { tcpSocket: { port: 6379 }, failureThreshold: 30 }
          livenessProbe: { tcpSocket: { port: 6379 } }
          resources:
            requests: { cpu: 500m, memory: 2Gi }
            limits: { cpu: 2, memory: 8Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
apiVersion: v1
kind: Service
metadata: { name: ray-head }
spec:
  selector: { app: ray-head }
  ports: [{ name: cluster, port: 6379 }, { name: client, port: 10001 }]
---
# Each replica runs one fit at a time. For GPUs, add nvidia.com/gpu to the limits.
apiVersion: apps/v1
kind: Deployment
metadata: { name: ray-worker }
spec:
  replicas: 2
  selector: { matchLabels: { app: ray-worker } }
  template:
    metadata: { labels: { app: ray-worker, part-of: douane } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      volumes: [{ name: objects, emptyDir: { medium: Memory } }]
      containers:
        - name: ray
          image: douane:0.1.0
          args: [/opt/douane/deploy/ray-start, "--address=ray-head:6379", --node-manager-port=6380]
          env:
            - { name: RAY_AUTH_MODE, value: "token" }
            - name: RAY_AUTH_TOKEN
              valueFrom: { secretKeyRef: { name: douane, key: RAY_AUTH_TOKEN } }
          volumeMounts: [{ name: objects, mountPath: /dev/shm }]
          startupProbe: { tcpSocket: { port: 6380 }, failureThreshold: 30 }
          livenessProbe: { tcpSocket: { port: 6380 } }
          resources:
            requests: { cpu: 4, memory: 8Gi }
            limits: { cpu: 4, memory: 16Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
# Ray runs whatever code it is sent.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: ray }
spec:
  podSelector: { matchExpressions: [{ key: app, operator: In, values: [ray-head, ray-worker] }] }
  policyTypes: [Ingress]
  ingress: [{ from: [{ podSelector: { matchLabels: { part-of: douane } } }] }]

apiVersion: apps/v1
kind: Deployment
metadata: { name: prefect }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector: { matchLabels: { app: prefect } }
  template:
    metadata: { labels: { app: prefect, part-of: douane } }
    spec:
      automountServiceAccountToken: false
      # A service named `prefect` or `mlflow` would otherwise set variables that those servers read.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: prefect
          image: douane:0.1.0
          args:
            - sh
            - -c
            - >-
              set -a; . /opt/douane/deploy/prefect.env;
              exec prefect server start --host 0.0.0.0
          envFrom: [{ configMapRef: { name: douane } }]
          env:
            - name: PGPASSWORD
              valueFrom: { secretKeyRef: { name: douane, key: PREFECT_DATABASE_PASSWORD } }
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom: { secretKeyRef: { name: douane, key: PREFECT_API_AUTH_STRING } }
          ports: [{ containerPort: 4200 }]
          startupProbe: { httpGet: { path: /api/health, port: 4200 }, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /api/health, port: 4200 }, timeoutSeconds: 10 }
          readinessProbe: { httpGet: { path: /api/ready, port: 4200 }, timeoutSeconds: 10 }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { cpu: 1, memory: 1Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
apiVersion: v1
kind: Service
metadata: { name: prefect }
spec:
  selector: { app: prefect }
  ports: [{ port: 4200 }]

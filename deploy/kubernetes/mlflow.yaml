apiVersion: apps/v1
kind: Deployment
metadata: { name: mlflow }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector: { matchLabels: { app: mlflow } }
  template:
    metadata: { labels: { app: mlflow, part-of: douane } }
    spec:
      automountServiceAccountToken: false
      # A service named `prefect` or `mlflow` would otherwise set variables that those servers read.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: mlflow
          image: douane:0.1.0
          args:
            - sh
            - -c
            - >-
              set -a; . /opt/douane/mlflow/server.env;
              exec mlflow server --app-name basic-auth --host 0.0.0.0
          envFrom: [{ configMapRef: { name: douane } }]
          env:
            - name: PGPASSWORD
              valueFrom: { secretKeyRef: { name: douane, key: MLFLOW_DATABASE_PASSWORD } }
            - name: MLFLOW_AUTH_ADMIN_PASSWORD
              valueFrom: { secretKeyRef: { name: douane, key: MLFLOW_TRACKING_PASSWORD } }
            - name: MLFLOW_FLASK_SERVER_SECRET_KEY
              valueFrom: { secretKeyRef: { name: douane, key: MLFLOW_FLASK_SERVER_SECRET_KEY } }
            - name: AWS_ACCESS_KEY_ID
              valueFrom: { secretKeyRef: { name: douane, key: AWS_ACCESS_KEY_ID } }
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: { secretKeyRef: { name: douane, key: AWS_SECRET_ACCESS_KEY } }
          ports: [{ containerPort: 5000 }]
          startupProbe: { httpGet: { path: /health, port: 5000 }, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /health, port: 5000 }, timeoutSeconds: 10 }
          readinessProbe: { httpGet: { path: /health, port: 5000 }, timeoutSeconds: 10 }
          resources:
            requests: { cpu: 250m, memory: 1Gi }
            limits: { cpu: 1, memory: 2Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
apiVersion: v1
kind: Service
metadata: { name: mlflow }
spec:
  selector: { app: mlflow }
  ports: [{ port: 5000 }]

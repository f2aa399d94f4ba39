# One replica: a workspace has one writer, and its locks hold within one machine.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: douane }
spec:
  replicas: 1
  serviceName: douane
  selector: { matchLabels: { app: douane } }
  template:
    metadata: { labels: { app: douane, part-of: douane } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: recover
          image: douane:0.1.0
          args: [sh, -c, 'test -e douane.toml || douane recover "$REMOTE"']
          envFrom: [{ configMapRef: { name: douane } }]
          env:
            - name: AWS_ACCESS_KEY_ID
              valueFrom: { secretKeyRef: { name: douane, key: AWS_ACCESS_KEY_ID } }
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: { secretKeyRef: { name: douane, key: AWS_SECRET_ACCESS_KEY } }
            - { name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000" }
            - { name: MLFLOW_TRACKING_USERNAME, value: "douane" }
            - name: MLFLOW_TRACKING_PASSWORD
              valueFrom: { secretKeyRef: { name: douane, key: MLFLOW_TRACKING_PASSWORD } }
            - name: DOUANE_SIGNING_KEY
              valueFrom: { secretKeyRef: { name: douane, key: DOUANE_SIGNING_KEY } }
          volumeMounts: [{ name: workspace, mountPath: /workspace }]
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { cpu: 2, memory: 4Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
      containers:
        - name: up
          image: douane:0.1.0
          args: [douane, up]
          envFrom: [{ configMapRef: { name: douane } }]
          env:
            - { name: PREFECT_API_URL, value: "http://prefect:4200/api" }
            - name: PREFECT_API_AUTH_STRING
              valueFrom: { secretKeyRef: { name: douane, key: PREFECT_API_AUTH_STRING } }
            - { name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000" }
            - { name: MLFLOW_TRACKING_USERNAME, value: "douane" }
            - name: MLFLOW_TRACKING_PASSWORD
              valueFrom: { secretKeyRef: { name: douane, key: MLFLOW_TRACKING_PASSWORD } }
            - { name: DOUANE_OPTUNA_STORAGE, value: "postgresql+psycopg://optuna@/optuna" }
            - name: PGPASSWORD
              valueFrom: { secretKeyRef: { name: douane, key: OPTUNA_DATABASE_PASSWORD } }
            - { name: RAY_ADDRESS, value: "ray://ray-head:10001" }
            - { name: RAY_AUTH_MODE, value: "token" }
            - name: RAY_AUTH_TOKEN
              valueFrom: { secretKeyRef: { name: douane, key: RAY_AUTH_TOKEN } }
            - name: AWS_ACCESS_KEY_ID
              valueFrom: { secretKeyRef: { name: douane, key: AWS_ACCESS_KEY_ID } }
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: { secretKeyRef: { name: douane, key: AWS_SECRET_ACCESS_KEY } }
            - name: DOUANE_SIGNING_KEY
              valueFrom: { secretKeyRef: { name: douane, key: DOUANE_SIGNING_KEY } }
            - name: DOUANE_NOTIFY
              valueFrom: { secretKeyRef: { name: douane, key: DOUANE_NOTIFY, optional: true } }
          volumeMounts: [{ name: workspace, mountPath: /workspace }]
          livenessProbe:
            exec: { command: [sh, -c, "find .douane/heartbeat -mmin -30 | grep -q ."] }
            initialDelaySeconds: 120
            periodSeconds: 60
          resources:
            requests: { cpu: 1, memory: 2Gi }
            limits: { cpu: 4, memory: 16Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
        - name: serve
          image: douane:0.1.0
          args: [douane, serve, --host, 0.0.0.0]
          env:
            - name: DOUANE_TOKEN
              valueFrom: { secretKeyRef: { name: douane, key: DOUANE_TOKEN } }
          volumeMounts: [{ name: workspace, mountPath: /workspace }]
          ports: [{ containerPort: 8000 }]
          startupProbe: { httpGet: { path: /health, port: 8000 }, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /health, port: 8000 }, timeoutSeconds: 10 }
          readinessProbe: { httpGet: { path: /ready, port: 8000 }, timeoutSeconds: 10 }
          resources:
            requests: { cpu: 1, memory: 1Gi }
            limits: { cpu: 2, memory: 4Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
  volumeClaimTemplates:
    - metadata: { name: workspace }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 100Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: douane }
spec:
  selector: { app: douane }
  ports: [{ port: 8000 }]

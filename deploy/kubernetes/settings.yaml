# Where your PostgreSQL and S3 are. These manifests start neither. Edit this file, then:
#   kubectl create secret generic douane --from-env-file deploy/secrets.env
#   kubectl apply -f deploy/kubernetes
apiVersion: v1
kind: ConfigMap
metadata: { name: douane }
data:
  PGHOST: postgres.example
  AWS_ENDPOINT_URL: https://s3.example
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  MLFLOW_ARTIFACTS_DESTINATION: s3://douane/mlflow
  # Add the name under which people reach MLflow.
  MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:5000,localhost:5000
  # The `remote` of the workspace. An empty volume is filled from it.
  REMOTE: s3://douane/backup

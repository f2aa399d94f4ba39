# A team's servers on one host. From the checkout:
#   deploy/make-secrets deploy/.env
#   docker compose -f deploy/compose.yaml run --rm -v "$PWD/first.csv:/first.csv:ro" douane \
#     douane init /workspace --from /first.csv --text description --label code
#   docker compose -f deploy/compose.yaml up -d
# Ports are published on loopback only. Put a proxy with TLS in front of those that others need.
name: douane

x-douane: &douane
  image: douane:0.1.0
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run deploy/make-secrets deploy/.env}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-ray: &ray
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?}

x-patient: &patient { interval: 10s, timeout: 10s, retries: 6, start_period: 2m }

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      PREFECT_DATABASE_PASSWORD: ${PREFECT_DATABASE_PASSWORD:?}
      MLFLOW_DATABASE_PASSWORD: ${MLFLOW_DATABASE_PASSWORD:?}
      OPTUNA_DATABASE_PASSWORD: ${OPTUNA_DATABASE_PASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck: { <<: *patient, test: [CMD, pg_isready, -h, 127.0.0.1] }

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port leaves the container: those behind it take no password.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?}
      AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?}
      WEED_JWT_FILER_SIGNING_KEY: ${SEAWEEDFS_SECRET:?}
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck: { <<: *patient, test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/status"] }

  bucket:
    <<: *douane
    restart: "no"
    command: /opt/douane/deploy/make-bucket
    environment: *s3
    depends_on: { s3: { condition: service_healthy } }

  prefect:
    <<: *douane
    command: prefect server start --host 0.0.0.0
    env_file: prefect.env
    environment:
      PGHOST: postgres
      PGPASSWORD: ${PREFECT_DATABASE_PASSWORD:?}
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?}
    ports: ["127.0.0.1:4200:4200"]
    depends_on: { postgres: { condition: service_healthy } }
    healthcheck:
      <<: *patient
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]

  mlflow:
    <<: *douane
    command: mlflow server --app-name basic-auth --host 0.0.0.0 --artifacts-destination s3://douane/mlflow
    env_file: ../mlflow/server.env
    environment:
      <<: *s3
      PGHOST: postgres
      PGPASSWORD: ${MLFLOW_DATABASE_PASSWORD:?}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_TRACKING_PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?}
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:5000,localhost:5000
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: { condition: service_healthy }
      bucket: { condition: service_completed_successfully }
    healthcheck:
      <<: *patient
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:5000/health')"]

  ray-head:
    <<: *douane
    command: /opt/douane/deploy/ray-start --head --num-cpus 0 --include-dashboard false
    environment: *ray
    shm_size: 2gb
    healthcheck: { <<: *patient, test: [CMD, ray, health-check] }

  ray-worker:
    <<: *douane
    command: /opt/douane/deploy/ray-start --address ray-head:6379
    environment: *ray
    shm_size: 2gb
    depends_on: { ray-head: { condition: service_healthy } }

  douane:
    <<: *douane
    hostname: douane
    stop_grace_period: 1m
    environment:
      <<: [*s3, *ray]
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?}
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: douane
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_TRACKING_PASSWORD:?}
      DOUANE_OPTUNA_STORAGE: postgresql+psycopg://optuna@postgres/optuna
      PGPASSWORD: ${OPTUNA_DATABASE_PASSWORD:?}
      DOUANE_SIGNING_KEY: ${DOUANE_SIGNING_KEY:?}
      DOUANE_NOTIFY: ${DOUANE_NOTIFY:-}
      RAY_ADDRESS: ray://ray-head:10001
    volumes: ["workspace:/workspace"]
    depends_on:
      prefect: { condition: service_healthy }
      mlflow: { condition: service_healthy }
      ray-worker: { condition: service_started }
    healthcheck: { <<: *patient, test: [CMD-SHELL, "find .douane/heartbeat -mmin -30 | grep -q ."] }

  serve:
    <<: *douane
    command: douane serve --host 0.0.0.0
    environment:
      DOUANE_TOKEN: ${DOUANE_TOKEN:?}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["workspace:/workspace"]
    healthcheck:
      <<: *patient
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]

volumes:
  postgres:
  s3:
  workspace:

# One image for douane, Prefect, MLflow and Ray, so that their versions agree. From the checkout:
#   docker build -f deploy/Dockerfile -t douane:0.1.0 .
FROM python:3.11-slim-bookworm AS build
# Add `neural` for the families that need PyTorch.
ARG EXTRAS=team
RUN python -m venv /opt/venv
COPY . /source
RUN /opt/venv/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home douane \
    && install -d -o douane -g douane /workspace
COPY --from=build /opt/venv /opt/venv
COPY deploy /opt/douane/deploy
COPY mlflow /opt/douane/mlflow
ENV PATH=/opt/venv/bin:$PATH \
    NUMBA_CACHE_DIR=/home/douane/.cache/numba \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/tmp/prefect-pages \
    MLFLOW_AUTH_CONFIG_PATH=/opt/douane/mlflow/basic_auth.ini
USER 10001:10001
WORKDIR /workspace
ENTRYPOINT ["tini", "--"]
CMD ["douane", "up"]

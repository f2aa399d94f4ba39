"""Each file in deploy/ passes its own validator, offline. Nothing here builds an image or meets a cluster."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.integration

DEPLOY = Path(__file__).parents[2] / "deploy"
TOOLS = Path(os.environ.get("DOUANE_SERVERS_PREFIX", "/opt/douane-servers"))


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def secrets(tmp_path):
    run(DEPLOY / "make-secrets", tmp_path / "secrets.env")
    return tmp_path / "secrets.env"


def test_the_scripts_pass_shellcheck():
    scripts = [path for path in DEPLOY.iterdir() if path.is_file() and "env bash" in path.read_text()[:20]]
    assert len(scripts) >= 4
    run(TOOLS / "bin" / "shellcheck", *scripts)


def test_the_dockerfile_is_valid_and_not_root():
    assert not run(
        TOOLS / "node_modules" / ".bin" / "dockerfile-utils", "lint", DEPLOY / "Dockerfile"
    ).strip()
    assert "\nUSER 10001" in (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2]


def test_compose_is_valid_and_publishes_on_loopback_only(secrets):
    compose = TOOLS / "bin" / "docker-compose", "-f", DEPLOY / "compose.yaml", "--env-file", secrets
    services = json.loads(run(*compose, "config", "--format", "json"))["services"].values()

    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}


def test_the_manifests_are_valid_with_probes_limits_and_known_secrets(secrets):
    from kubernetes_validate import validate

    documents = [
        found for path in DEPLOY.glob("kubernetes/*") for found in yaml.safe_load_all(path.read_text())
    ]
    for document in documents:
        validate(document, "1.34", strict=True)

    pods = [
        document["spec"]["template"]["spec"]
        for document in documents
        if "template" in document.get("spec", {})
    ]
    assert len(pods) == 5
    for pod in pods:
        assert pod["securityContext"]["runAsNonRoot"]
        for container in pod["containers"]:
            assert container["livenessProbe"] and container["resources"]["limits"].keys() == {"cpu", "memory"}
            references = [
                variable["valueFrom"]["secretKeyRef"]
                for variable in container["env"]
                if "valueFrom" in variable
            ]
            assert all(
                f"{found['key']}=" in secrets.read_text() or found.get("optional") for found in references
            )


def test_secrets_are_private_and_never_overwritten(secrets):
    first = secrets.read_text()

    assert subprocess.run([DEPLOY / "make-secrets", secrets], capture_output=True).returncode
    assert secrets.read_text() == first
    assert secrets.stat().st_mode & 0o077 == 0

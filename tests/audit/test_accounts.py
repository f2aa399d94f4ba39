import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import requests

from douane.components.audit.rulings import who
from douane.components.errors import DouaneError, InputError


def test_the_environment_cannot_rename_the_operating_systems_account(monkeypatch):
    account = who()
    for name in ("USER", "LOGNAME", "MLFLOW_TRACKING_USERNAME"):
        monkeypatch.setenv(name, "mlflow:admin")
    assert who() == account


def test_in_team_mode_who_is_the_account_that_mlflow_has_authenticated(trained, tmp_path, monkeypatch):
    pytest.importorskip("flask_wtf")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    password, uri = secrets.token_hex(), f"http://127.0.0.1:{port}"
    environment = os.environ | {
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(),
        "MLFLOW_AUTH_ADMIN_PASSWORD": password,
        "_MLFLOW_SERVER_FILE_STORE": f"sqlite:///{trained.root}/mlflow.db",
    }
    serve = f"from mlflow.server.auth import app, create_app; create_app(app); app.run('127.0.0.1', {port})"
    with subprocess.Popen([sys.executable, "-c", serve], cwd=tmp_path, env=environment) as server:
        try:
            while server.poll() is None:
                with suppress(requests.ConnectionError):
                    requests.get(f"{uri}/health", timeout=60)
                    break
                time.sleep(0.2)
            monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
            with pytest.raises(InputError, match="did not accept"):
                who()
            monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
            monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "wrong")
            assert "did not accept" in trained.refusal("audit", "erase", "D0-1", "--yes", "--reason", "asked")
            monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
            assert who() == "mlflow:admin@127.0.0.1"
        finally:
            server.kill()

    with pytest.raises(DouaneError, match="cannot confirm your account"):
        who()
    monkeypatch.delenv("MLFLOW_TRACKING_USERNAME")
    assert not who().startswith("mlflow:")

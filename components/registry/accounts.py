"""Asking the team's MLflow server who is at the keyboard."""

from urllib.parse import urlsplit

from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from ..errors import DouaneError, InputError

PATIENCE_SECONDS = 10


def authenticated_account(uri: str) -> str | None:
    """`mlflow:NAME@SERVER`. None if the server has no accounts, or is away and no account is claimed."""
    credentials, server = get_default_host_creds(uri), urlsplit(uri).hostname
    try:
        reply = http_request(
            credentials, "/api/2.0/mlflow/users/current", "GET", max_retries=1, timeout=PATIENCE_SECONDS
        )
    except MlflowException as error:
        if not (credentials.username or credentials.token):
            return None
        raise DouaneError(
            f"MLflow at {server} did not answer, so it cannot confirm your account. Try again. If this "
            "cannot wait, unset your MLflow credentials: the ledger then names your operating-system account."
        ) from error
    if reply.status_code == 404:
        return None
    if not reply.ok:
        raise InputError(
            f"MLflow at {server} did not accept your account (HTTP {reply.status_code}), and the ledger must "
            "say who decided. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD to your own."
        )
    return f"mlflow:{reply.json()['user']['username']}@{server}"

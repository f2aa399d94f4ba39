"""MLflow copies this file into each model and runs it on its own, so the import is absolute."""

from mlflow.models import set_model

from douane.components.registry.pyfunc import PackagedModel

set_model(PackagedModel())

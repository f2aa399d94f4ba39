-- One account for each server, which can reach only its own databases. Run it once, with psql 15 or later.
\getenv prefect PREFECT_DATABASE_PASSWORD
\getenv mlflow MLFLOW_DATABASE_PASSWORD
\getenv optuna OPTUNA_DATABASE_PASSWORD
-- A statement that fails would be logged, password and all.
SET log_min_error_statement = panic;
CREATE ROLE prefect LOGIN PASSWORD :'prefect';
CREATE ROLE mlflow LOGIN PASSWORD :'mlflow';
CREATE ROLE optuna LOGIN PASSWORD :'optuna';
CREATE DATABASE prefect OWNER prefect;
CREATE DATABASE mlflow OWNER mlflow;
CREATE DATABASE mlflow_accounts OWNER mlflow;
CREATE DATABASE optuna OWNER optuna;
REVOKE ALL ON DATABASE prefect, mlflow, mlflow_accounts, optuna FROM PUBLIC;

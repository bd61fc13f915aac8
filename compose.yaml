# Servers for contributors with Docker. Run `docker compose up --wait`, then point the tests at them:
#
#   export POSTGRES_URL='postgres://postgres:Pool-test-1@127.0.0.1:54320/postgres'
#   export MYSQL_URL='mysql://root:Pool-test-1@127.0.0.1:33061/test?allowPublicKeyRetrieval=true'
#   export MSSQL_URL='mssql://sa:Pool-test-1@127.0.0.1:14330/master?trustServerCertificate=true'
#
# Tests that halt or reconfigure a server still start their own. Starting SQL Server accepts its licence.
services:
  postgres:
    image: postgres:17
    command: -c max_connections=300 -c fsync=off
    environment:
      POSTGRES_PASSWORD: Pool-test-1
    ports: ['127.0.0.1:54320:5432']
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U postgres
      interval: 2s
      retries: 60

  mysql:
    image: mysql:8.4
    command: --max-connections=300 --innodb-flush-log-at-trx-commit=2 --skip-log-bin
    environment:
      MYSQL_ROOT_PASSWORD: Pool-test-1
      MYSQL_DATABASE: test
    ports: ['127.0.0.1:33061:3306']
    healthcheck:
      test: mysqladmin ping -h 127.0.0.1 -pPool-test-1
      interval: 2s
      retries: 60

  mssql:
    image: mcr.microsoft.com/mssql/server:2022-latest
    platform: linux/amd64
    environment:
      ACCEPT_EULA: 'Y'
      MSSQL_SA_PASSWORD: Pool-test-1
    ports: ['127.0.0.1:14330:1433']
    healthcheck:
      test: /opt/mssql-tools18/bin/sqlcmd -C -S 127.0.0.1 -U sa -P Pool-test-1 -Q "select 1"
      interval: 2s
      retries: 60

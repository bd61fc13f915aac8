name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  TURBO_TELEMETRY_DISABLED: 1

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { node: 20, mysql: mysql, postgres: '', drivers: oldest }
          - { node: 24, mysql: mariadb, postgres: '18', drivers: middle }
    services:
      mssql:
        image: mcr.microsoft.com/mssql/server:2022-latest
        env:
          ACCEPT_EULA: 'Y'
          MSSQL_SA_PASSWORD: Pool-test-1
        ports: ['1433:1433']
        options: >-
          --health-cmd "/opt/mssql-tools18/bin/sqlcmd -C -S 127.0.0.1 -U sa -P Pool-test-1 -Q 'select 1'"
          --health-interval 2s --health-retries 60
    env:
      MSSQL_URL: mssql://sa:Pool-test-1@127.0.0.1:1433/master?trustServerCertificate=true
      MYSQL_FLAVOR: ${{ matrix.mysql }}
      POSTGRES_VERSION: ${{ matrix.postgres }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends pgbouncer pgpool2 mariadb-server-core mariadb-client-core
      - run: npm install --global npm@11.19.1
      - run: npm ci --ignore-scripts
      - run: npm run lint
      - run: npm run typecheck
      - run: npm test
      - run: npm run test:drivers -- ${{ matrix.drivers }}
      - run: npm run test:release
      - run: npm run soak -- --short

  release:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-24.04
    concurrency: release
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: npm ci --ignore-scripts
      # Opens a pull request with the new versions, and publishes once that is merged.
      - uses: changesets/action@v1
        with:
          version: npm run version-packages
          publish: npm run release
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}

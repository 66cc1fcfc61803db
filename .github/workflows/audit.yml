name: Dependency audit

on:
  schedule:
    - cron: "43 5 * * *"
  pull_request:
    paths: [package.json, package-lock.json]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          cache: npm
      - run: npm ci --ignore-scripts
      - name: What users install
        run: npm audit --omit=dev --audit-level=moderate
      - name: What builds and tests it
        run: npm audit --audit-level=high
      - run: npm audit signatures

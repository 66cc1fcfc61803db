name: Chaos

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of a run to repeat
        type: number

permissions:
  contents: read

jobs:
  chaos:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      SEED: ${{ inputs.seed || github.run_number }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          cache: npm
      - name: Install Postgres
        run: sudo apt-get update -qq && sudo apt-get install -y -qq postgresql
      - run: npm ci
      - run: npm run chaos
      - run: npm run chaos:guards

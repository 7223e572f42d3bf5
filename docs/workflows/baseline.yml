# Refreshes the baseline that stored.yml reads. Save it as .github/workflows/baseline.yml.
name: baseline

on:
  push:
    branches: [main]
    paths: [serving/**]
  schedule:
    - cron: 17 2 * * *
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: baseline
  cancel-in-progress: true

jobs:
  measure:
    # The same kind of GPU as the pull requests get.
    runs-on: [self-hosted, gpu]
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: OWNER/infercanary@v0.1.0
        with:
          command: setup
      - name: Start the server
        run: docker compose --project-name canary --file serving/compose.yaml up --force-recreate --wait
      # Each of the ten seeds twice: the repeats show how far runs of the same code differ.
      - run: >-
          infercanary run --target http://127.0.0.1:8000 --gpus local --size short --rounds 20
          --revision "$GITHUB_SHA" --out "$RUNNER_TEMP/baseline.jsonl"
      - uses: actions/upload-artifact@v4
        with:
          name: baseline
          path: ${{ runner.temp }}/baseline.jsonl
      - name: Stop the server
        if: always()
        run: docker compose --project-name canary down

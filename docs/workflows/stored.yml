# A stored baseline, which baseline.yml refreshes. Save it as .github/workflows/infercanary.yml.
name: infercanary

# No path filter here: a workflow that is filtered out leaves the required status waiting for ever.
on:
  pull_request:
    branches: [main]
  merge_group:
  # For a pull request from a fork, once a maintainer has read it.
  workflow_dispatch:
    inputs:
      pr: {description: Pull request number, required: true}
      sha: {description: Full hash of the commit that you reviewed, required: true}

permissions:
  actions: read
  contents: read
  pull-requests: write
  statuses: write

concurrency:
  group: infercanary-${{ inputs.pr || github.ref }}
  cancel-in-progress: true

jobs:
  # It fails for a fork, which keeps the next job from starting.
  changes:
    runs-on: ubuntu-24.04
    outputs:
      changed: ${{ steps.changes.outputs.changed }}
      baseline: ${{ steps.baseline.outputs.run }}
    steps:
      - id: changes
        uses: OWNER/infercanary@v0.1.0
        with:
          command: changes
          paths: |
            serving/
          pr: ${{ inputs.pr }}
          sha: ${{ inputs.sha }}
      # A pull request's branch can be called main too, so its runs are left out.
      - id: baseline
        if: steps.changes.outputs.changed == 'true'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh run list --repo "$GITHUB_REPOSITORY" --workflow baseline.yml --branch main --status success \
            --json databaseId,event --jq 'map(select(.event | startswith("pull_request") | not))[0].databaseId')
          echo "run=${run:?There is no baseline yet. Run baseline.yml once}" >>"$GITHUB_OUTPUT"

  measure:
    needs: changes
    if: needs.changes.outputs.changed == 'true'
    runs-on: [self-hosted, gpu]
    timeout-minutes: 240
    steps:
      # The pull request merged into main, also in a manual run, so that a branch that lags is not blamed for it.
      - uses: actions/checkout@v5
        with:
          ref: ${{ inputs.pr && format('refs/pull/{0}/merge', inputs.pr) || '' }}
          fetch-depth: 2
          persist-credentials: false
      - name: Refuse a push after the review
        if: inputs.sha
        env:
          SHA: ${{ inputs.sha }}
        run: test "$(git rev-parse HEAD^2)" = "$SHA"
      - uses: actions/download-artifact@v5
        with:
          name: baseline
          path: ${{ runner.temp }}
          run-id: ${{ needs.changes.outputs.baseline }}
          github-token: ${{ github.token }}
      - name: Start the server
        run: docker compose --project-name canary --file serving/compose.yaml up --force-recreate --wait
      - uses: OWNER/infercanary@v0.1.0
        with:
          command: gate
          baseline: ${{ runner.temp }}/baseline.jsonl
          url: http://127.0.0.1:8000
          gpus: local
          size: short
          rounds: 12
          pr: ${{ inputs.pr }}
          sha: ${{ inputs.sha }}
      - name: Stop the server
        if: always()
        run: docker compose --project-name canary down

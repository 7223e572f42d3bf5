# A standing exporter and Prometheus. Save it as .github/workflows/infercanary.yml.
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
    steps:
      - id: changes
        uses: OWNER/infercanary@v0.1.0
        with:
          command: changes
          paths: |
            serving/
          pr: ${{ inputs.pr }}
          sha: ${{ inputs.sha }}

  measure:
    needs: changes
    if: needs.changes.outputs.changed == 'true'
    # Any runner that reaches the cluster. It needs no GPU.
    runs-on: self-hosted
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
      # A merge queue's branch is named gh-readonly-queue/BASE/pr-NUMBER-SHA.
      - name: Name the preview
        env:
          PR: ${{ inputs.pr || github.event.pull_request.number }}
        run: |
          [[ $GITHUB_REF =~ /pr-([0-9]+)-[0-9a-f]+$ ]] && PR=${BASH_REMATCH[1]}
          echo "PREVIEW=preview-$((10#$PR))" >>"$GITHUB_ENV"
      # Always a new process: a new revision on an old one never passes.
      - name: Deploy the preview
        run: |
          helm uninstall "$PREVIEW" --namespace previews --ignore-not-found --cascade foreground --wait
          helm install "$PREVIEW" serving/chart --namespace previews --wait --timeout 20m
      - uses: OWNER/infercanary@v0.1.0
        with:
          command: gate
          baseline: main
          candidate: preview
          prometheus: http://prometheus.monitoring.svc:9090
          exporter: http://infercanary.monitoring.svc:10076
          control-token: ${{ secrets.INFERCANARY_CONTROL_TOKEN }}
          pr: ${{ inputs.pr }}
          sha: ${{ inputs.sha }}
      - name: Remove the preview
        if: always() && env.PREVIEW
        run: helm uninstall "$PREVIEW" --namespace previews --ignore-not-found

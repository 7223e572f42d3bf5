# One GPU runner, nothing else. Save it as .github/workflows/infercanary.yml.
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
    runs-on: [self-hosted, gpu]
    timeout-minutes: 240
    steps:
      - uses: OWNER/infercanary@v0.1.0
        with:
          profile: serving/vllm.yaml
          serve: vllm serve --config {profile} --port {port}
          pr: ${{ inputs.pr }}
          sha: ${{ inputs.sha }}

name: infercanary
description: Block a pull request that makes an LLM server slower
branding: {icon: activity, color: yellow}

# Relative paths are read from the base branch, so a pull request cannot change how it is judged.
inputs:
  command:
    description: compare, gate, accept, changes (is there anything to measure?) or setup (only install)
    default: compare
  config:
    description: The config file
  profile:
    description: For compare, the serving profile. The base branch's is the baseline, the pull request's the candidate
  serve:
    description: For compare, the command that starts a server, with {profile} and {port}
  stop:
    description: For compare, the command that stops it
  url:
    description: Where the server that is measured listens
  start-timeout:
    description: How long a server, or a leased target, may take to start
  pass-env:
    description: For compare, variables that serve and stop get although they look like secrets, one a line
  baseline:
    description: Without profile, a URL for compare; a run file or a target for gate
  candidate:
    description: Without profile, a URL for compare; a run file or a target for gate
  rounds:
    description: For gate without candidate, how many rounds to measure at url, or else at the config's target
    default: "5"
  size:
    description: The size of those rounds, which must be the baseline's. With short, set rounds to 12
    default: demanding
  gpus:
    description: Where the server's GPUs are read, `local` or the metrics URL of an exporter on their host
  prometheus:
    description: For gate, the URL of the Prometheus that scrapes the exporter
  exporter:
    description: For gate, the URL of the exporter that measures the candidate
  control-token:
    description: The exporter's control token
  history:
    description: Run files of unchanged code, one a line
  paths:
    description: For changes, the files that can affect serving, one git pathspec a line
  report-only:
    description: Show the verdict without blocking
    default: "false"
  comment-key:
    description: Keeps this gate's comment and status apart from others. The status is then infercanary/KEY
  pr:
    description: The pull request's number, where the event has none
  sha:
    description: The full hash of its head commit, where the event has none
  allow-forks:
    description: Measure pull requests from forks, which lets their authors run code on the runner
    default: "false"
  upload:
    description: Keep the report and the runs as an artifact
    default: "true"
  token:
    description: A token with pull-requests and statuses set to write
    default: ${{ github.token }}

outputs:
  verdict:
    description: pass, regression, inconclusive or error
    value: ${{ steps.run.outputs.verdict }}
  headline:
    description: The verdict in one line
    value: ${{ steps.run.outputs.headline }}
  accepted:
    description: Whether the verdict has been accepted as a trade-off
    value: ${{ steps.run.outputs.accepted }}
  comment-id:
    description: The id of the comment
    value: ${{ steps.run.outputs.comment-id }}
  changed:
    description: From changes, whether any of the paths differs from the base branch
    value: ${{ steps.changes.outputs.changed }}

runs:
  using: composite
  steps:
    - id: plan
      if: inputs.command != 'setup' && inputs.command != 'accept'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/plan"'
      env:
        COMMAND: ${{ inputs.command }}
        PR: ${{ inputs.pr || github.event.pull_request.number }}
        SHA: ${{ inputs.sha || github.event.pull_request.head.sha || github.event.merge_group.head_sha }}
        FORK: ${{ github.event.pull_request != null && github.event.pull_request.head.repo.full_name != github.repository }}
        ALLOW_FORKS: ${{ inputs.allow-forks }}

    - if: inputs.command != 'changes'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install"'
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}

    - if: steps.plan.outputs.ref
      uses: actions/checkout@v5
      with:
        ref: ${{ steps.plan.outputs.ref }}
        path: .infercanary/candidate
        fetch-depth: 2
        persist-credentials: false

    - id: base
      if: steps.plan.outputs.ref
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/base"'
      env:
        SHA: ${{ steps.plan.outputs.sha }}
        QUEUE_BASE: ${{ github.event.merge_group.base_sha }}

    - if: steps.base.outputs.sha
      uses: actions/checkout@v5
      with:
        ref: ${{ steps.base.outputs.sha }}
        path: .infercanary/base
        persist-credentials: false

    - id: changes
      if: inputs.command == 'changes'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/changes"'
      env:
        PATHSPECS: ${{ inputs.paths }}
        SHA: ${{ steps.plan.outputs.sha }}
        COMMENT_KEY: ${{ inputs.comment-key }}
        GITHUB_TOKEN: ${{ inputs.token }}

    # Runs of one commit add up, so running a job again is no second roll of the dice.
    - id: earlier
      if: inputs.command == 'compare' || inputs.command == 'gate'
      uses: actions/cache/restore@v4
      with:
        path: .infercanary/out/runs.jsonl
        key: infercanary-${{ steps.plan.outputs.sha }}-${{ inputs.comment-key }}@${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: infercanary-${{ steps.plan.outputs.sha }}-${{ inputs.comment-key }}@

    - id: run
      if: inputs.command != 'setup' && inputs.command != 'changes'
      shell: bash
      # With exec, cancelling the job reaches infercanary, which then stops its server.
      run: exec "$GITHUB_ACTION_PATH/action/run"
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_SERVE: ${{ inputs.serve }}
        INPUT_STOP: ${{ inputs.stop }}
        INPUT_URL: ${{ inputs.url }}
        INPUT_START_TIMEOUT: ${{ inputs.start-timeout }}
        INPUT_PASS_ENV: ${{ inputs.pass-env }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_CANDIDATE: ${{ inputs.candidate }}
        INPUT_ROUNDS: ${{ inputs.rounds }}
        INPUT_SIZE: ${{ inputs.size }}
        INPUT_GPUS: ${{ inputs.gpus }}
        INPUT_PROMETHEUS: ${{ inputs.prometheus }}
        INPUT_EXPORTER: ${{ inputs.exporter }}
        INPUT_HISTORY: ${{ inputs.history }}
        INPUT_REPORT_ONLY: ${{ inputs.report-only }}
        INPUT_COMMENT_KEY: ${{ inputs.comment-key }}
        INPUT_PR: ${{ inputs.pr }}
        INPUT_SHA: ${{ steps.plan.outputs.sha || inputs.sha }}
        INFERCANARY_CONTROL_TOKEN: ${{ inputs.control-token }}
        GITHUB_TOKEN: ${{ inputs.token }}

    - if: always() && steps.earlier.outcome == 'success' && hashFiles('.infercanary/out/runs.jsonl') != ''
      uses: actions/cache/save@v4
      with:
        path: .infercanary/out/runs.jsonl
        key: ${{ steps.earlier.outputs.cache-primary-key }}

    - if: always() && steps.earlier.outcome == 'success' && inputs.upload == 'true'
      uses: actions/upload-artifact@v4
      with:
        name: infercanary-${{ inputs.comment-key || 'report' }}
        path: .infercanary/out
        include-hidden-files: true
        if-no-files-found: ignore
        overwrite: true

# Accepts a trade-off without measuring again. Save it as .github/workflows/infercanary-accept.yml.
name: infercanary-accept

# Both events have a token that can write, for forks too. Nothing of the pull request is checked out.
on:
  pull_request_target:
    types: [labeled]
  issue_comment:
    types: [created, edited]

permissions:
  contents: read
  pull-requests: write
  statuses: write

jobs:
  accept:
    if: >-
      github.event.label.name == 'infercanary-accept' ||
      (github.event.issue.pull_request && startsWith(github.event.comment.body, '/infercanary accept'))
    runs-on: ubuntu-24.04
    steps:
      # Whichever of the label and the reason comes first finds the other missing.
      - uses: OWNER/infercanary@v0.1.0
        continue-on-error: true
        with:
          command: accept

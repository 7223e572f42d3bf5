# shellcheck shell=bash
# What the steps of action.yml share. Inputs reach them only as environment variables.

export work=$GITHUB_WORKSPACE/.infercanary

# The message is always ours, so nobody else's text becomes a workflow command.
fail() {
  echo "::error title=infercanary::$1"
  exit 2
}

output() { echo "$1=$2" >>"$GITHUB_OUTPUT"; }

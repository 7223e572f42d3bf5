# The label that the workflows in docs/workflows/ give a GPU runner.
self-hosted-runner:
  labels: [gpu]

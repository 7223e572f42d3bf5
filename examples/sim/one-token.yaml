# A server on which a 1024-token prompt costs as much as four empty steps.
max-num-batched-tokens: 8192
sim-step-ms: 12
sim-request-ms: 0.2
sim-prompt-token-ms: 0.05

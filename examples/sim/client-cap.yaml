# The lab's limits, and step costs fitted to its runs with 8192-token prompts.
max-num-seqs: 32
max-num-batched-tokens: 9216
sim-step-ms: 9.6
sim-request-ms: 1.73
sim-prompt-token-ms: 0.033

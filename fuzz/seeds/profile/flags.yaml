max-num-seqs: 8
max_model_len: 1.5K
no-enable-prefix-caching: true
served-model-name: [a, b]
sim-stall: 2s
sim-error-share: 0.1

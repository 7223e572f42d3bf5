apiVersion: v2
name: infercanary
description: Open-loop canary traffic for LLM servers, as a Prometheus exporter
version: 0.1.0
appVersion: 0.1.0
# Pods learn their index from a label that came with 1.28.
kubeVersion: ">=1.28.0-0"
home: https://github.com/OWNER/infercanary

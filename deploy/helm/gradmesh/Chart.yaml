apiVersion: v2
name: gradmesh
description: An orchestrator and an agent for each site, that fit one model without pooling their rows
version: 0.2.0
appVersion: "0.1.0"
kubeVersion: ">=1.28.0-0"

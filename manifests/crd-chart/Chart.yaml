apiVersion: v2
name: tenon-crd
description: Installs and upgrades Tenon's CRDs, and leaves Karpenter's as they are
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"

apiVersion: v2
name: rebalance
description: A Kubernetes descheduler that proves each eviction helps
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0" # for ValidatingAdmissionPolicy

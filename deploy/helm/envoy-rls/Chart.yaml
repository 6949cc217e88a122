apiVersion: v2
name: envoy-rls
description: A global rate limit service for Envoy and Istio
type: application
version: 0.3.0
kubeVersion: ">=1.25.0-0"

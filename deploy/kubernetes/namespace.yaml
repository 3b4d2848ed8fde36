apiVersion: v1
kind: Namespace
metadata:
  name: metercast
  labels:
    pod-security.kubernetes.io/enforce: restricted

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: metercast
resources: [namespace.yaml, worker.yaml, totals.yaml]
images:
  - name: metercast
    newName: metercast  # where you pushed it
    newTag: 0.3.0
# The ConfigMap's name follows its content, so a change of settings replaces the pods one by one.
configMapGenerator:
  - name: settings
    files: [metercast.yaml]
# For workers on GPUs, with an image built for CUDA:
# patches:
#   - path: gpu.yaml
